# `make help` lists the targets; docs/lab.md describes them.

CARGO ?= cargo
CARGO_HOME ?= $(HOME)/.cargo
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
RELEASE := ringfence-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-x86_64-linux
FUZZ := --manifest-path tests/fuzz/Cargo.toml
EXAMPLE := --manifest-path kernel/forward/stage/example/Cargo.toml
PAGE := kernel/manage/src/network/page
# The status page's checkers. They go into the lab's cache, in a folder named after their versions.
BIOME := 2.6.12
TYPESCRIPT := 5.9.3
CHECKERS := $(abspath $(or $(RINGFENCE_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ringfence))/biome-$(BIOME)-typescript-$(TYPESCRIPT)

# $(call need,PROGRAM,PACKAGES) installs Debian's PACKAGES if PROGRAM is missing, and says so.
# A file's full path may stand for PROGRAM.
need = @$(if $(filter /%,$(1)),test -e,command -v) $(1) >/dev/null || { \
	echo "$(1) is missing: installing $(2) with apt-get"; \
	apt="$$([ "$$(id -u)" = 0 ] || echo sudo) apt-get -qq -o DPkg::Lock::Timeout=300"; \
	{ $$apt update || true; } && $$apt install -y --no-install-recommends $(2) >/dev/null; }

.PHONY: help run test forbidden miri compat interop iommufd lint lint-page bench dist linker linters npm valgrind xz

help:
	@echo 'make run      boot the box in QEMU, send traffic, show counters (ARGS="--nic igb")'
	@echo 'make test     run the tests'
	@echo 'make miri     check the unsafe base for undefined behaviour (needs nightly Rust with Miri)'
	@echo 'make compat   check that code written against each release still compiles'
	@echo "make interop  run the slow tests: other people's drivers, passthrough, installing"
	@echo 'make iommufd  test passthrough by IOMMUFD, on a Linux that the first run builds'
	@echo 'make lint     check formatting and lints'
	@echo 'make bench    run the benchmarks (ARGS=help)'
	@echo 'make dist     build the command, the image, a USB disk and a tarball in dist/'

run: linker
	$(CARGO) run --locked -p ringfence -- run $(ARGS)

test: linker valgrind forbidden
	$(CARGO) test --locked --workspace --no-fail-fast

# Built alone, because the whole workspace turns on the feature `unchecked`.
forbidden: linker
	RUSTDOC="$(CURDIR)/tests/forbidden/rustdoc" $(CARGO) test --locked --doc -p ringfence-forbidden --features as-image

miri: linker
	RUSTFLAGS='-C target-cpu=x86-64-v3' rustup run nightly cargo miri test --locked \
		--target-dir $(TARGET_DIR)/miri --tests -p ringfence-base -p ringfence-descriptors -p ringfence-recording

compat: linker
	$(call need,git,git)
	$(CARGO) run --locked -p ringfence-releases

interop: linker xz
	$(call need,git,git)
	$(call need,$(or $(RINGFENCE_CHROMIUM),chromium),chromium fonts-dejavu-core)
	$(CARGO) test --locked --workspace --no-fail-fast --test 'interop_*' -- --ignored --skip iommufd::

# Apart from `interop`, because the guest's kernel takes minutes to build.
iommufd: linker xz
	$(call need,flex,flex)
	$(call need,bison,bison)
	$(call need,bc,bc)
	$(call need,/usr/include/gelf.h,libelf-dev)
	$(CARGO) test --locked --workspace --test interop_passthrough -- --ignored iommufd::

lint: linker linters lint-page
	shellcheck .ci/run tests/forbidden/rustdoc
	luacheck --quiet --std lua52 images/src
	$(CARGO) fmt --all --check
	$(CARGO) fmt $(FUZZ) --check
	$(CARGO) fmt $(EXAMPLE) --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy $(FUZZ) --no-default-features --target-dir $(TARGET_DIR) -- -D warnings
	cp Cargo.lock kernel/forward/stage/example
	$(CARGO) clippy $(EXAMPLE) --all-targets --target-dir $(TARGET_DIR) -- -D warnings
	$(CARGO) clippy --locked -p ringfence-kernel --features image --profile kernel -- -D warnings
	$(CARGO) check --locked -p ringfence-kernel --features image,ringfence-base/unchecked --profile kernel 2>&1 \
		| grep -q 'a crate in the image turns on the feature' || { echo 'the image accepts `unchecked`'; false; }

lint-page: npm
	test -f "$(CHECKERS)/whole" || { npm install --prefix "$(CHECKERS)" --ignore-scripts --no-audit --no-fund \
		@biomejs/biome@$(BIOME) typescript@$(TYPESCRIPT) && touch "$(CHECKERS)/whole"; }
	cd $(PAGE) && "$(CHECKERS)/node_modules/.bin/biome" lint --error-on-warnings .
	cd $(PAGE) && "$(CHECKERS)/node_modules/.bin/tsc" --noEmit --strict --allowJs --checkJs --target es2022 \
		--lib es2022,dom --skipDefaultLibCheck page.js status.d.ts

bench: linker valgrind xz
	$(CARGO) run --locked -p ringfence-bench -- $(ARGS)

dist: linker
	$(CARGO) build --locked --release -p ringfence
	rm -rf dist/$(RELEASE)
	install -D $(TARGET_DIR)/release/ringfence dist/ringfence
	dist/ringfence image --bare --output dist/ringfence.efi
	dist/ringfence image --output dist/ringfence.img
	mkdir -p dist/$(RELEASE)/completions
	for shell in bash fish zsh; do \
		dist/ringfence completions $$shell >dist/$(RELEASE)/completions/ringfence.$$shell || exit; done
	mkdir dist/$(RELEASE)/licences
	$(CARGO) tree --locked --edges normal,no-proc-macro --prefix none --format '{p} {l}' --no-dedupe \
		-p ringfence -p ringfence-kernel --features ringfence-kernel/image \
		| grep -v '^ringfence\|^$$' | LC_ALL=C sort -u >dist/$(RELEASE)/licences/CRATES
	while read -r name version _; do crate=$$name-$${version#v}; \
		find "$(CARGO_HOME)"/registry/src/*/$$crate -type f -iname '*licen[cs]e*' -printf '%H\n%P\n' \
		| while read -r folder && read -r file; do \
			install -Dm644 "$$folder/$$file" dist/$(RELEASE)/licences/$$crate/$$file; done; \
	done <dist/$(RELEASE)/licences/CRATES
	cp -r dist/ringfence dist/ringfence.efi dist/ringfence.img README.md LICENSE-* docs dist/$(RELEASE)
	tar -C dist --sort=name --mtime=2020-01-01T00:00Z --owner=0 --group=0 --numeric-owner --mode=u+w,go=rX \
		--remove-files -czf dist/$(RELEASE).tar.gz $(RELEASE)

linker:
	$(call need,cc,gcc libc6-dev)

linters: npm
	$(call need,shellcheck,shellcheck)
	$(call need,luacheck,lua-check)

npm:
	$(call need,npm,npm)

valgrind:
	$(call need,valgrind,valgrind)

xz:
	$(call need,xz,xz-utils)
