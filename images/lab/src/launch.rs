//! Turns a machine's description into a running QEMU.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ringfence_model::Card;
use ringfence_model::server::{self, Served};
use tempfile::TempDir;

use crate::machine::{Initrd, Iommu, ROOT_PORT_DEVICES, Slot, mac_address};
use crate::monitor::Monitor;
use crate::running::{MESSAGES_FILE, Port, Socket, TRACE_FILE};
use crate::{Boot, Cable, Console, Firmware, Lab, Machine, Nic, PATIENCE, Qemu, Tethered, setup};

impl Machine {
    /// Starts QEMU, first fetching it if need be, and returns as the firmware begins to run.
    pub fn start(mut self) -> Result<Lab> {
        let slots = std::mem::take(&mut self.slots);
        let mut launch = Launch::new(&self, &slots)?;
        launch.board(&self, &slots);
        launch.firmware(self.firmware)?;
        launch.boot(&self)?;
        let console = launch.console(self.serial_port)?;
        let monitor = launch.monitor()?;
        let mut plugs = Vec::new();
        ensure!(
            slots.len() <= ROOT_PORT_DEVICES.len(),
            "the machine has only {} slots",
            ROOT_PORT_DEVICES.len()
        );
        for ((number, device), slot) in (1..).zip(ROOT_PORT_DEVICES).zip(slots) {
            if self.cards_on_root_bus
                && let Slot::Modelled(card) = slot
            {
                plugs.extend(launch.modelled_card(*card, "pcie.0", device)?);
                continue;
            }
            launch.option(
                "-device",
                format!("pcie-root-port,id=slot{number},chassis={number},addr={device:x}.0"),
            );
            plugs.extend(launch.slot(number, slot, self.iommufd)?);
        }
        launch.command.args(&self.extra);
        launch.run(&console, &monitor, plugs)
    }
}

/// A port whose cable can be made once QEMU runs.
enum Plug {
    Stream { netdev: String, listener: UnixListener },
    Modelled { card: Arc<Served>, port: usize },
}

struct Launch {
    command: Command,
    cards: Vec<Arc<Served>>,
    folder: TempDir,
}

impl Launch {
    fn new(machine: &Machine, slots: &[Slot]) -> Result<Self> {
        // A QEMU that has vfio-user has the AMD unit's translation too.
        let needs_recent = matches!(machine.iommu, Some(Iommu::Amd(_)))
            || slots.iter().any(|slot| matches!(slot, Slot::Modelled(_)));
        let qemu = Qemu::find(needs_recent)?;
        Ok(Self { command: qemu.command()?, cards: Vec::new(), folder: socket_folder()? })
    }

    fn option(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.command.arg(name).arg(value);
    }

    fn board(&mut self, machine: &Machine, slots: &[Slot]) {
        self.command.args(["-nodefaults", "-no-user-config", "-display", "none"]);
        self.option("-machine", "q35,memory-backend=ram,sata=off");
        self.option(
            "-accel",
            if machine.kvm { "kvm,kernel-irqchip=split" } else { "tcg,tb-size=128" },
        );
        self.option("-cpu", &machine.cpu_model);
        self.option("-smp", machine.cpus.to_string());
        self.option("-m", machine.memory_mib.to_string());
        // A modelled card maps the RAM from a shared file. But QEMU hands such a file to IOMMUFD by
        // IOMMU_IOAS_MAP_FILE, which Linux 6.12 lacks (hw/vfio/container.c, `vfio_container_dma_map`).
        let has_model = slots.iter().any(|slot| matches!(slot, Slot::Modelled(_)));
        let backend = if machine.iommufd && !has_model { "ram" } else { "memfd,share=on" };
        self.option(
            "-object",
            format!("memory-backend-{backend},id=ram,size={}M", machine.memory_mib),
        );
        if !machine.reboots {
            self.command.arg("-no-reboot");
        }
        if let Some(iommu) = &machine.iommu {
            self.iommu(iommu, slots);
        }
        if machine.iommufd {
            // The id must differ from the devices' property, or the second device finds two objects.
            self.option("-object", "iommufd,id=iommufd0");
        }
        for pattern in &machine.trace {
            self.option("-trace", pattern);
        }
        if !machine.trace.is_empty() {
            self.option("-D", self.folder.path().join(TRACE_FILE));
        }
    }

    fn iommu(&mut self, iommu: &Iommu, slots: &[Slot]) {
        let device = match iommu {
            Iommu::Intel(properties) => {
                // QEMU learns of the mappings for a device outside itself only through caching mode.
                let outside =
                    slots.iter().any(|slot| matches!(slot, Slot::Modelled(_) | Slot::Host(_)));
                let caching = if outside { "on" } else { "off" };
                format!("intel-iommu,intremap=on,caching-mode={caching},{properties}")
            }
            Iommu::Amd(properties) => {
                // Left to itself, the unit's function takes the first free slot. Without
                // `dma-remap` it translates nothing, though its registers read the same.
                self.option("-device", "AMDVI-PCI,id=iommu,addr=1e.0");
                format!("amd-iommu,pci-id=iommu,dma-remap=on,intremap=on,{properties}")
            }
        };
        self.option("-device", device.trim_end_matches(','));
    }

    fn firmware(&mut self, firmware: Firmware) -> Result<()> {
        let files = match firmware {
            Firmware::Bios => return Ok(()),
            Firmware::Uefi => ["usr/share/OVMF/OVMF_CODE_4M.fd", "usr/share/OVMF/OVMF_VARS_4M.fd"],
            Firmware::SecureUefi => {
                self.option("-machine", "smm=on");
                self.option("-global", "driver=cfi.pflash01,property=secure,value=on");
                [
                    "usr/share/OVMF/OVMF_CODE_4M.secboot.fd",
                    "usr/share/OVMF/OVMF_VARS_4M.snakeoil.fd",
                ]
            }
        };
        let root = setup::OVMF.root_with(&files)?;
        let variables = self.folder.path().join("variables.fd");
        fs::copy(root.join(files[1]), &variables)?;
        self.option(
            "-drive",
            format!("if=pflash,format=raw,readonly=on,file={}", quoted(&root.join(files[0]))),
        );
        self.option("-drive", format!("if=pflash,format=raw,file={}", quoted(&variables)));
        Ok(())
    }

    fn boot(&mut self, machine: &Machine) -> Result<()> {
        match &machine.boot {
            Boot::Kernel(image) => self.kernel(image, machine)?,
            Boot::Image(bytes) => {
                let image = self.folder.path().join("image");
                fs::write(&image, bytes)?;
                self.kernel(&image, machine)?;
            }
            Boot::Usb(disk) => {
                self.disk(disk);
                self.option("-device", "qemu-xhci,addr=02.0");
                self.option("-device", "usb-storage,drive=boot,bootindex=0,removable=on");
            }
            Boot::Network { root, file } => {
                self.option(
                    "-netdev",
                    format!(
                        "user,id=boot,restrict=on,ipv6=off,tftp={},bootfile={file}",
                        quoted(root)
                    ),
                );
                self.option("-device", "e1000,netdev=boot,addr=02.0,bootindex=0");
                // OVMF's network stack will not start without a source of randomness.
                self.option("-device", "virtio-rng-pci,addr=01.0");
            }
            Boot::HypervisorFirmware { firmware, disk } => {
                self.option("-kernel", firmware);
                self.disk(disk);
                self.option("-device", "virtio-blk-pci,drive=boot,disable-legacy=on,addr=02.0");
            }
            Boot::Custom => {}
        }
        Ok(())
    }

    fn kernel(&mut self, image: &Path, machine: &Machine) -> Result<()> {
        self.option("-kernel", image);
        self.option("-append", machine.command_line.join(" "));
        match &machine.initrd {
            Some(Initrd::File(path)) => self.option("-initrd", path),
            Some(Initrd::Bytes(bytes)) if !bytes.is_empty() => {
                let path = self.folder.path().join("initrd");
                fs::write(&path, bytes)?;
                self.option("-initrd", path);
            }
            _ => {}
        }
        Ok(())
    }

    fn disk(&mut self, disk: &Path) {
        self.option(
            "-drive",
            format!("if=none,id=boot,format=raw,readonly=on,file={}", quoted(disk)),
        );
    }

    fn console(&mut self, serial_port: Option<u8>) -> Result<UnixListener> {
        let listener = self.character_device("console")?;
        if let Some(index) = serial_port {
            self.option("-device", format!("isa-serial,chardev=console,index={index}"));
        }
        Ok(listener)
    }

    fn monitor(&mut self) -> Result<UnixListener> {
        self.option("-qmp", "chardev:monitor");
        self.character_device("monitor")
    }

    fn character_device(&mut self, id: &str) -> Result<UnixListener> {
        let (listener, path) = self.listen(id)?;
        self.option("-chardev", format!("socket,id={id},path={path}"));
        Ok(listener)
    }

    fn listen(&self, name: &str) -> Result<(UnixListener, String)> {
        let path = self.folder.path().join(name);
        let listener = UnixListener::bind(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        listener.set_nonblocking(true)?;
        Ok((listener, quoted(&path)))
    }

    fn slot(&mut self, number: u8, slot: Slot, iommufd: bool) -> Result<Vec<Plug>> {
        match slot {
            Slot::Emulated { nic, functions } => {
                (0..functions).map(|function| self.emulated_port(nic, number, function)).collect()
            }
            Slot::Modelled(card) => self.modelled_card(*card, &format!("slot{number}"), 0),
            Slot::Drive(drive) => {
                for (name, value) in drive.options(number, &quoted(&drive.file)) {
                    self.option(name, value);
                }
                Ok(Vec::new())
            }
            Slot::Host(addresses) => {
                let through = if iommufd { ",iommufd=iommufd0" } else { "" };
                for (function, host) in addresses.iter().enumerate() {
                    let place = format!("bus=slot{number},addr=00.{function},multifunction=on");
                    let device = format!("vfio-pci,host={host},rombar=0,{place}{through}");
                    self.option("-device", device);
                }
                Ok(Vec::new())
            }
        }
    }

    fn modelled_card(&mut self, card: Card, bus: &str, device: u8) -> Result<Vec<Plug>> {
        let card = Arc::new(server::serve(card, self.folder.path())?);
        self.command.args(card.device_arguments_at(bus, device));
        self.cards.push(Arc::clone(&card));
        Ok([0, 1].map(|port| Plug::Modelled { card: Arc::clone(&card), port }).into())
    }

    fn emulated_port(&mut self, nic: Nic, slot: u8, function: u8) -> Result<Plug> {
        let netdev = format!("cable{slot}-{function}");
        let (listener, path) = self.listen(&netdev)?;
        self.option(
            "-netdev",
            format!("stream,id={netdev},server=off,addr.type=unix,addr.path={path}"),
        );
        let model = match nic {
            Nic::Igb => "igb",
            Nic::Virtio => "virtio-net-pci,disable-legacy=on,iommu_platform=on",
            Nic::VirtioBypass => "virtio-net-pci,disable-legacy=on",
        };
        let place = format!("bus=slot{slot},addr=00.{function},multifunction=on");
        let mac = mac_address(slot, function).map(|byte| format!("{byte:02x}")).join(":");
        self.option("-device", format!("{model},netdev={netdev},mac={mac},romfile=,{place}"));
        Ok(Plug::Stream { netdev, listener })
    }

    fn run(
        mut self,
        console: &UnixListener,
        monitor: &UnixListener,
        plugs: Vec<Plug>,
    ) -> Result<Lab> {
        let messages = self.folder.path().join(MESSAGES_FILE);
        let log = File::create(&messages)?;
        // In a group of its own, so that Ctrl-C reaches only the owner, which may still have questions for the box.
        self.command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        let mut qemu = Tethered::spawn(self.command)?;
        let connect = || {
            let console = Console::attach(accept(console, &mut qemu)?)?;
            let monitor = Monitor::greet(accept(monitor, &mut qemu)?)?;
            let ports =
                plugs.into_iter().map(|plug| plug.connect(&mut qemu)).collect::<Result<_>>()?;
            anyhow::Ok((console, Mutex::new(monitor), ports))
        };
        let (console, monitor, ports) = connect().with_context(|| {
            format!(
                "QEMU did not start: {}",
                fs::read_to_string(&messages).unwrap_or_default().trim_end()
            )
        })?;
        Ok(Lab {
            qemu: Mutex::new(qemu),
            console,
            monitor,
            ports,
            cards: self.cards,
            folder: self.folder,
        })
    }
}

impl Plug {
    fn connect(self, qemu: &mut Tethered) -> Result<Port> {
        match self {
            Self::Stream { netdev, listener } => Ok(Port {
                cable: Cable::over_stream(accept(&listener, qemu)?)?,
                socket: Socket::Netdev(netdev),
            }),
            Self::Modelled { card, port } => Ok(Port {
                cable: Cable::to_card(Arc::clone(&card), port),
                socket: Socket::Modelled(card, port),
            }),
        }
    }
}

fn accept(listener: &UnixListener, qemu: &mut Tethered) -> Result<UnixStream> {
    const POLL: Duration = Duration::from_millis(5);
    let deadline = Instant::now() + PATIENCE;
    loop {
        match listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(POLL),
            accepted => return Ok(accepted?.0),
        }
        ensure!(qemu.try_wait()?.is_none(), "QEMU has ended");
        ensure!(Instant::now() < deadline, "QEMU never connected");
    }
}

/// A unix socket's path has room for 107 bytes, so a long `TMPDIR` will not do.
fn socket_folder() -> Result<TempDir> {
    const LONGEST_PARENT: usize = 60;
    let preferred = tempfile::env::temp_dir();
    let parent =
        if preferred.as_os_str().len() <= LONGEST_PARENT { preferred } else { "/tmp".into() };
    TempDir::with_prefix_in("ringfence-", &parent)
        .with_context(|| format!("cannot write in {}", parent.display()))
}

/// A path as the value of a QEMU property, where a comma is doubled.
fn quoted(path: &Path) -> String {
    path.display().to_string().replace(',', ",,")
}
