//! The bridge of release 0.1, which took a frame at a time, on today's table and its ageing.

use crate::policy::bridge::MacTable;
use crate::policy::ethernet::VLAN_TYPES;
use core::time::Duration;

/// Where a frame goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// To this port only.
    Port(usize),
    /// To every port but the one that it came from.
    Flood,
    /// Nowhere: its destination is on the port that it came from.
    SamePort,
}

#[doc(hidden)]
impl MacTable {
    /// Learns the sender of the frame that starts with `header` (16 bytes are enough), and says
    /// where the frame goes. `now` is in seconds and never runs backwards.
    pub fn decide(&mut self, ingress: usize, header: &[u8], now: u32) -> Decision {
        let Some(head) = header.first_chunk() else { return Decision::Flood };
        self.move_on_to(now);
        let [destination, source] = self.stations.keys(head, VLAN_TYPES);
        self.learn(head, source, self.heard_now_on(ingress));
        match self.sighting(destination, now).map(|sighting| usize::from(sighting.port)) {
            Some(port) if port == ingress => Decision::SamePort,
            Some(port) => Decision::Port(port),
            None => Decision::Flood,
        }
    }

    /// [`Self::decide`] for as many of `headers` in a row as have nothing to teach: the sender was
    /// already heard this second on this port, and the destination is known. Fills in each
    /// destination's port and says how many.
    pub fn look_up<const N: usize>(
        &self,
        ingress: usize,
        headers: &[[u8; N]],
        now: u32,
        ports: &mut [u16],
    ) -> usize {
        let settled = |header: &[u8; N]| {
            let [destination, source] = self.stations.keys(header.first_chunk()?, VLAN_TYPES);
            self.sighting(source, now)
                .filter(|it| (it.second, it.port) == (now, ingress as u16))?;
            self.sighting(destination, now)
        };
        let settled = ports.iter_mut().zip(headers.iter().map_while(settled));
        settled.map(|(port, sighting)| *port = sighting.port).count()
    }

    /// Forgets the stations that have aged out, and counts the rest.
    pub fn census(&mut self, now: u32) -> Option<usize> {
        self.move_on_to(now);
        Some(self.stations.count())
    }

    fn move_on_to(&mut self, second: u32) {
        if second != self.second() {
            self.age(Duration::from_secs(second.into()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::bridge::CAPACITY;

    fn head(to: u32, from: u32) -> [u8; 16] {
        let mut head = [0; 16];
        head[2..6].copy_from_slice(&to.to_be_bytes());
        head[8..12].copy_from_slice(&from.to_be_bytes());
        head
    }

    #[test]
    fn frames_one_at_a_time_get_their_released_answers() {
        let mut table = MacTable::new(300, 1);
        assert_eq!(table.decide(0, &head(2, 1)[..15], 0), Decision::Flood);
        assert_eq!(table.decide(40_000, &head(1, 2), 4), Decision::Flood);
        assert_eq!(table.decide(0, &head(2, 1), 5), Decision::Port(40_000));
        assert_eq!(table.decide(0, &head(1, 1), 5), Decision::SamePort);

        let mut ports = [7; 3];
        for odd in [head(3, 1), head(1, 2), head(1, 3)] {
            assert_eq!(table.look_up(0, &[head(2, 1), odd, head(1, 1)], 5, &mut ports), 1);
            assert_eq!(ports, [40_000, 7, 7]);
        }
        assert_eq!(table.look_up(0, &[head(2, 1)], 6, &mut ports), 0);
        assert_eq!([304, 305, 306].map(|now| table.census(now)), [2, 1, 0].map(Some));
    }

    #[test]
    fn a_full_table_makes_room_without_a_census() {
        let mut table = MacTable::new(300, 1);
        (0..CAPACITY as u32).for_each(|station| _ = table.decide(0, &head(0, station), 0));
        table.decide(1, &head(0, u32::MAX), 301);
        assert_eq!(table.decide(0, &head(u32::MAX, 0), 301), Decision::Port(1));
    }
}
