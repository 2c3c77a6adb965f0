//! OVMF with variables set beforehand, as `efibootmgr` or shim's key manager would leave them.

use std::fs;

use ringfence_lab::setup::OVMF;
use tempfile::NamedTempFile;

/// A GUID, as it is stored.
pub fn guid(first: u32, second: u16, third: u16, rest: u64) -> Vec<u8> {
    [&first.to_le_bytes()[..], &second.to_le_bytes(), &third.to_le_bytes(), &rest.to_be_bytes()]
        .concat()
}

/// UTF-16, with a terminator.
pub fn wide(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

/// The flash chip that holds the variables.
pub struct Variables {
    code: &'static str,
    file: NamedTempFile,
}

impl Variables {
    pub fn plain() -> Self {
        Self::of("OVMF_CODE_4M.fd", "OVMF_VARS_4M.fd")
    }

    /// Secure Boot is on, and trusts only Debian's published test key.
    pub fn secure() -> Self {
        Self::of("OVMF_CODE_4M.secboot.fd", "OVMF_VARS_4M.snakeoil.fd")
    }

    fn of(code: &'static str, variables: &str) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::copy(OVMF.file(&format!("usr/share/OVMF/{variables}")).unwrap(), &file).unwrap();
        Self { code, file }
    }

    /// Appends a variable, in the form of EDK II's MdeModulePkg/Include/Guid/VariableFormat.h.
    pub fn set(&self, vendor: &[u8], name: &str, attributes: u32, data: &[u8]) {
        const FIRST: usize = 0x64;
        const START: [u8; 2] = [0xaa, 0x55];
        const ADDED: [u8; 2] = [0x3f, 0];
        const HEADER_SIZE: usize = 60;
        let mut chip = fs::read(&self.file).unwrap();
        let mut at = FIRST;
        while chip[at..].starts_with(&START) {
            let size =
                |field| u32::from_le_bytes(*chip[at + field..].first_chunk().unwrap()) as usize;
            at = (at + HEADER_SIZE + size(36) + size(40)).next_multiple_of(4);
        }
        let name = wide(name);
        let sizes = [name.len(), data.len()].map(|size| (size as u32).to_le_bytes()).concat();
        let variable =
            [&START[..], &ADDED, &attributes.to_le_bytes(), &[0; 28], &sizes, vendor, &name, data]
                .concat();
        chip[at..][..variable.len()].copy_from_slice(&variable);
        fs::write(&self.file, chip).unwrap();
    }

    /// QEMU's arguments for this firmware, on a machine that names none.
    pub fn arguments(&self) -> Vec<String> {
        let code = OVMF.file(&format!("usr/share/OVMF/{}", self.code)).unwrap();
        let drives = [&code, self.file.path()].map(|file| {
            ["-drive".into(), format!("if=pflash,format=raw,snapshot=on,file={}", file.display())]
        });
        let smm = ["-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"];
        let smm = smm.into_iter().filter(|_| self.code.contains("secboot")).map(String::from);
        smm.chain(drives.concat()).collect()
    }
}

/// QEMU's arguments to turn these `features` of OVMF off.
pub fn without(features: &[&str]) -> Vec<String> {
    let off = |name| ["-fw_cfg".into(), format!("name=opt/org.tianocore/{name},string=n")];
    features.iter().flat_map(off).collect()
}
