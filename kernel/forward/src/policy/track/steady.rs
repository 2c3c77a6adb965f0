//! Looks up a whole batch, and settles the frames that would change nothing.
//!
//! A large table lies far outside the caches. So each step is done for all frames before the next,
//! and starts to fetch what the next will read.

use ringfence_config::Key;
use ringfence_stage::FrameMask;
use ringfence_tables::{KEY_WORDS, Lanes, Place};
use ringfence_types::LARGEST_BATCH;

use super::key::{FlowKey, IPV4_WORDS};
use super::state::{ACK, CONTROL_FLAGS, Entry, Side, State};
use super::tracker::Tracker;
use crate::policy::columns::{ABSENT, Columns, Keys};
use crate::policy::fields::{Hosts, ICMP, ICMPV6};

/// The fields that a survey reads.
pub(crate) const KEYS: Keys =
    Keys::of(&[Key::Vlan, Key::Source, Key::Protocol, Key::SourcePort, Key::TcpFlags]);

/// What the table says of the frames of a batch. The rest of those surveyed have no connection.
pub(crate) struct Survey {
    /// Those that belong to an established connection, and of those, the ones to mirror and to record.
    pub established: FrameMask,
    pub mirrored: FrameMask,
    pub recorded: FrameMask,
    /// Those for the rules to judge, whose connection has been opened and needs no renewal.
    pub unanswered: FrameMask,
    /// Those that need [`Tracker::follow`].
    pub unsettled: FrameMask,
    keys: [FlowKey; LARGEST_BATCH],
    places: [Place; LARGEST_BATCH],
    slots: [u32; LARGEST_BATCH],
}

impl Default for Survey {
    fn default() -> Self {
        let [established, mirrored, recorded, unanswered, unsettled] = [FrameMask::NONE; 5];
        let (keys, places) = ([FlowKey::default(); _], [Place::default(); _]);
        Self { established, mirrored, recorded, unanswered, unsettled, keys, places, slots: [0; _] }
    }
}

impl Survey {
    /// Looks up `frames`, which the short path took.
    #[inline(always)]
    pub fn take<const AVX2: bool>(
        &mut self,
        lanes: Lanes<AVX2>,
        tracker: &mut Tracker,
        (ingress, columns, frames): (usize, &Columns, FrameMask),
    ) {
        let icmp = FrameMask::from_bits(columns.protocol.select(
            lanes,
            frames.bits(),
            #[inline(always)]
            |it| it.equals(u32::from(ICMP)) | it.equals(u32::from(ICMPV6)),
        ));
        let data = FrameMask::from_bits(columns.tcp_flags.select(
            lanes,
            frames.bits(),
            #[inline(always)]
            |it| it.equals(ABSENT) | (it & u32::from(CONTROL_FLAGS)).equals(u32::from(ACK)),
        ));
        let (frames, port) = (frames - icmp, Entry::port_of(ingress));
        [self.established, self.mirrored, self.recorded, self.unanswered] = [FrameMask::NONE; 4];
        let mut known = self.look_up::<AVX2, IPV4_WORDS>(
            lanes,
            tracker,
            columns,
            frames - columns.ipv6,
            data,
            port,
        );
        if !(frames & columns.ipv6).is_empty() {
            known |= self.look_up::<AVX2, KEY_WORDS>(
                lanes,
                tracker,
                columns,
                frames & columns.ipv6,
                data,
                port,
            );
        }
        self.unsettled = (known | icmp) - self.established - self.unanswered;
        tracker.counts.frames += self.established.len() as u64;
    }

    /// Whether a surveyed frame may have a connection by now.
    pub fn may_be_known(&self, tracker: &Tracker, frame: usize) -> bool {
        tracker.table().candidate(&self.places[frame]).0
    }

    /// Starts to fetch the room that surveyed frames will open connections in.
    pub fn prepare_to_open(&self, tracker: &Tracker, frames: FrameMask) {
        frames.for_each(|frame| tracker.table().prefetch_vacancy(&self.places[frame]));
    }

    /// Returns the frames that may have a connection.
    #[inline(always)]
    fn look_up<const AVX2: bool, const WORDS: usize>(
        &mut self,
        lanes: Lanes<AVX2>,
        tracker: &Tracker,
        columns: &Columns,
        frames: FrameMask,
        data: FrameMask,
        port: u16,
    ) -> FrameMask {
        let (table, now) = (tracker.table(), tracker.now);
        lanes.run(
            self,
            #[inline(always)]
            move |survey| {
                for frame in frames {
                    let key = key_of::<WORDS>(columns, frame);
                    let place = table.place(&key.words[..WORDS]);
                    table.prefetch_buckets(&place);
                    survey.keys[frame].words[..WORDS].copy_from_slice(&key.words[..WORDS]);
                    (survey.keys[frame].is_from_high, survey.places[frame]) =
                        (key.is_from_high, place);
                }
                let mut known = 0;
                for frame in frames {
                    let (may_be_known, slot) = table.candidate(&survey.places[frame]);
                    table.prefetch_slot(core::hint::select_unpredictable(may_be_known, slot, 0));
                    survey.slots[frame] = slot;
                    known |= u64::from(may_be_known) << frame;
                }
                let known = FrameMask::from_bits(known);
                for frame in known & data {
                    let key = &survey.keys[frame];
                    let Some(found) = table.read(survey.slots[frame], &key.words[..WORDS]) else {
                        continue;
                    };
                    let entry = Entry::of(found.record);
                    let is_fresh = |state| Entry { state, ..entry }.is_fresh(key.protocol(), now);
                    let sender = entry.sender(key.is_from_high, port);
                    if entry.state == State::Established
                        && sender.is_some()
                        && is_fresh(State::Established)
                    {
                        survey.established |= FrameMask::only(frame);
                        if entry.mirrors {
                            survey.mirrored |= FrameMask::only(frame);
                        }
                        if entry.records {
                            survey.recorded |= FrameMask::only(frame);
                        }
                    } else if entry.state == State::Unanswered
                        && sender == Some(Side::Opener)
                        && is_fresh(State::Unanswered)
                    {
                        survey.unanswered |= FrameMask::only(frame);
                    }
                }
                known
            },
        )
    }
}

#[inline(always)]
fn key_of<const WORDS: usize>(columns: &Columns, frame: usize) -> FlowKey {
    let [source, destination] = &columns.hosts;
    let hosts = if WORDS == IPV4_WORDS {
        Hosts::V4([source[0].0[frame], destination[0].0[frame]])
    } else {
        let join = |address: u128, digit: &ringfence_tables::Column| {
            address << 32 | u128::from(digit.0[frame])
        };
        Hosts::V6([source.iter().fold(0, join), destination.iter().fold(0, join)])
    };
    // What stands for absent becomes the key's own sign for no ports, and for no tag.
    let ports = [columns.ports[0].0[frame] as u16, columns.ports[1].0[frame] as u16];
    let vlan = (columns.vlan.0[frame] as i32).max(0) as u16;
    FlowKey::new(hosts, ports, columns.protocol.0[frame] as u8, vlan)
}
