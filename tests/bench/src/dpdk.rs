//! Builds the shim in `dpdk` on DPDK's libraries.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ringfence_bench_loops::SHIM_FILE;
use ringfence_lab::run_to_end;
use ringfence_lab::setup::{Source, Tree};

use crate::{target_folder, workspace};

const PACKAGES: Tree = Tree {
    name: "dpdk-static",
    packages: &["libdpdk-dev", "libbsd-dev", "libmd-dev"],
    dependencies: false,
};
/// The driver's own headers are in the source package only.
const SOURCE: Source = Source { suite: "trixie", package: "dpdk" };
const OUR_FILES: [&str; 7] =
    ["shim.c", "acl.c", "capture.c", "fib.c", "hash.c", "libc.c", "numa.c"];
/// The driver's routines for each frame. Built for this CPU, they take the place of Debian's.
const DRIVER_FILES: [&str; 2] = ["ixgbe_rxtx_vec_sse.c", "ixgbe_recycle_mbufs_vec_common.c"];
/// The same for the code that copies a frame and writes it as pcapng.
const LIBRARY_FILES: [&str; 2] = ["src/lib/pcapng/rte_pcapng.c", "src/lib/mbuf/rte_mbuf.c"];
/// In 24.11 the recycling routine reads the vector transmit routine's list of buffers as if it had
/// the scalar routine's longer entries, and crashes.
const CORRECTIONS: [(&str, &str); 2] = [
    ("struct ixgbe_tx_entry *txep", "struct ixgbe_tx_entry_v *txep"),
    ("&txq->sw_ring[", "&txq->sw_ring_v["),
];

const WARNINGS: &str = "-Wall -Wextra -Werror -Wshadow -fanalyzer";
/// Callgrind cannot run AVX-512, and the libraries that gain from it choose it as they run. Without
/// the bypass option the driver's structures would not match Debian's.
const OPTIONS: &str = "-O3 -march=native -mno-avx512f -fPIC -fno-semantic-interposition \
    -include rte_config.h -D_GNU_SOURCE \
    -DRTE_LIBRTE_IXGBE_BYPASS -DALLOW_INTERNAL_API -DALLOW_EXPERIMENTAL_API";
const HEADERS: &str = "usr/include usr/include/dpdk usr/include/x86_64-linux-gnu \
    usr/include/x86_64-linux-gnu/dpdk \
    src/lib/eal/include src/lib/eal/linux/include src/lib/ethdev \
    src/lib/security src/lib/cryptodev src/drivers/bus/pci \
    src/drivers/net/ixgbe src/drivers/net/ixgbe/base";
/// The first two register themselves from constructors. Symbols stay private, so calls are direct.
const LIBRARIES: &str = "-shared -Wl,-Bsymbolic,--no-undefined,--exclude-libs=ALL \
    -Wl,--whole-archive -lrte_eal -lrte_mempool_ring -Wl,--no-whole-archive,--start-group \
    -lrte_net_ixgbe -lrte_ethdev -lrte_mbuf -lrte_mempool -lrte_ring -lrte_net -lrte_hash \
    -lrte_rcu -lrte_security -lrte_cryptodev -lrte_bus_pci -lrte_pci -lrte_kvargs \
    -lrte_telemetry -lrte_meter -lrte_log -lrte_acl -lrte_fib -lrte_rib \
    -Wl,--end-group -lbsd -lmd -Wl,-Bdynamic -lm";

/// The built shim.
pub struct Shim {
    /// The shared library.
    pub path: PathBuf,
    /// DPDK's version.
    pub version: String,
}

/// Gets DPDK if this is its first use, and compiles the shim with every warning an error.
pub fn build_shim() -> Result<Shim> {
    let root = PACKAGES.fetch_with(Some(SOURCE))?;
    fs::create_dir_all(target_folder())?;
    let path = target_folder().join(SHIM_FILE);
    let objects = tempfile::tempdir()?;
    let gcc = || {
        let mut gcc = Command::new("gcc");
        gcc.current_dir(&objects).args(OPTIONS.split_whitespace());
        for folder in HEADERS.split_whitespace() {
            gcc.arg("-isystem").arg(root.join(folder));
        }
        gcc
    };
    for file in DRIVER_FILES {
        let text = fs::read_to_string(root.join("src/drivers/net/ixgbe").join(file))?;
        let text = CORRECTIONS.iter().fold(text, |text, (old, new)| text.replace(old, new));
        fs::write(objects.path().join(file), text)?;
    }
    run_to_end(gcc().arg("-c").args(DRIVER_FILES)).context("cannot build DPDK's driver")?;
    let libraries = LIBRARY_FILES.map(|file| root.join(file));
    run_to_end(gcc().args(["-c", "-DRTE_LOG_DEFAULT_LOGTYPE=lib.mbuf"]).args(&libraries))
        .context("cannot build DPDK's libraries")?;
    let mut compiler = gcc();
    compiler.args(WARNINGS.split_whitespace()).arg("-o").arg(&path);
    compiler.args(OUR_FILES.map(|file| workspace().join("tests/bench/dpdk").join(file)));
    compiler.args(DRIVER_FILES.map(|file| Path::new(file).with_extension("o")));
    compiler.args(
        libraries.iter().filter_map(|it| Some(it.with_extension("o").file_name()?.to_owned())),
    );
    compiler.arg("-L").arg(root.join("usr/lib/x86_64-linux-gnu"));
    compiler.arg("-Wl,-Bstatic").args(LIBRARIES.split_whitespace());
    run_to_end(&mut compiler).context("cannot build DPDK's shim")?;
    Ok(Shim { path, version: fs::read_to_string(root.join("src/VERSION"))?.trim().into() })
}
