//! What this crate needs of the box that it reports on.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use ringfence_types::{MacAddress, PciAddress};

use crate::{
    ConnectionTable, Control, Cores, GeneratorPace, Hardware, Inspect, IotlbProbe, PortDetails,
    RecorderStatus, Rfc2544, SelfTest, Status,
};

/// The box. Nothing here can change it, unless its configuration names an operator.
pub trait Subject {
    /// The state of everything, now.
    fn status(&mut self) -> Status;

    /// The management port, if one is configured and its address is known.
    fn management_port(&mut self) -> Option<&mut dyn FramePort>;

    /// Where the ports are, and which have failed.
    #[doc(hidden)]
    fn port_details(&mut self) -> PortDetails {
        PortDetails::default()
    }

    /// Blinks a port's LEDs for so long from now, or says why it cannot.
    #[doc(hidden)]
    fn blink(&mut self, _port: PciAddress, _time: Duration) -> Result<(), String> {
        Err("the box drives no port".into())
    }

    /// The tracked connections, if any rule tracks.
    #[doc(hidden)]
    fn connections(&mut self) -> Option<&mut dyn ConnectionTable> {
        None
    }

    /// The tables by which it forwards, if it does.
    #[doc(hidden)]
    fn inspect(&mut self) -> Option<&mut dyn Inspect> {
        None
    }

    /// The means to change it, if it names an operator and has a wire or a bridge at work.
    #[doc(hidden)]
    fn control(&mut self) -> Option<&mut dyn Control> {
        None
    }

    /// What its self-test has found, if it runs one.
    #[doc(hidden)]
    fn selftest(&mut self) -> Option<SelfTest> {
        None
    }

    /// How its flight recorder stands, if it has one.
    #[doc(hidden)]
    fn recorder(&mut self) -> Option<RecorderStatus> {
        None
    }

    /// `len` bytes from `offset` of the recorder's drive, once they are read. Ask again with the
    /// same arguments until it gives them or fails.
    #[doc(hidden)]
    fn read_recording(&mut self, _offset: u64, _len: usize) -> Result<Option<Vec<u8>>, String> {
        Err("the box does not record".into())
    }

    /// What its IOTLB probe has found, if it runs one.
    #[doc(hidden)]
    fn iotlb_probe(&mut self) -> Option<IotlbProbe> {
        None
    }

    /// Its devices' registers, for the report.
    #[doc(hidden)]
    fn hardware(&self) -> Option<&dyn Hardware> {
        None
    }

    /// How well the forwarding cores keep up.
    #[doc(hidden)]
    fn cores(&mut self) -> Cores {
        Cores::default()
    }

    /// What the generator's search has found, if it makes one.
    #[doc(hidden)]
    fn rfc2544(&mut self) -> Option<Rfc2544> {
        None
    }

    /// How fast the generator sends, if there is one.
    fn generator_pace(&mut self) -> GeneratorPace {
        GeneratorPace::default()
    }
}

/// A port that carries the box's own frames. No method waits.
pub trait FramePort {
    /// The port's own address.
    fn mac(&self) -> MacAddress;

    /// Whether it can carry frames now.
    fn link_up(&self) -> bool;

    /// Copies the next frame into `frame` and gives its length. One that does not fit is counted and skipped.
    fn receive(&mut self, frame: &mut [u8]) -> Option<usize>;

    /// Sends `frame`, padded if it is short, or counts it as dropped.
    fn transmit(&mut self, frame: &[u8]);
}

/// A box that could not be assembled has one fixed status and no ports at work.
impl Subject for Status {
    fn status(&mut self) -> Status {
        self.clone()
    }

    fn management_port(&mut self) -> Option<&mut dyn FramePort> {
        None
    }
}
