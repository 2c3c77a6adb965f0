use log::Level;

use crate::fixture::{AWKWARD, Fixture, port};

const STEPS_A_SECOND: usize = 10_000;

pub struct Display {
    pub fixture: Fixture,
    rows: Vec<Vec<char>>,
}

impl Display {
    pub fn new(columns: usize, rows: usize) -> Self {
        Self::of(Fixture::new(""), columns, rows)
    }

    fn of(mut fixture: Fixture, columns: usize, rows: usize) -> Self {
        fixture.operator.attach_screen(columns, rows);
        Self { fixture, rows: vec![vec!['\0'; columns]; rows] }
    }

    /// Returns how many cells were drawn.
    pub fn run_a_second(&mut self) -> usize {
        let mut drawn = 0;
        for _ in 0..STEPS_A_SECOND {
            self.fixture.step();
            while let Some((column, row, cell)) = self.fixture.operator.next_changed_cell() {
                self.rows[row][column] = match cell.glyph {
                    0xc4 => '─',
                    0xdb => '█',
                    0xdc => '▄',
                    glyph @ b' '..=b'~' => glyph.into(),
                    glyph => panic!("glyph {glyph:#x} is not in every font"),
                };
                drawn += 1;
            }
        }
        drawn
    }

    fn text(&self) -> String {
        self.rows.iter().map(|row| row.iter().collect::<String>() + "\n").collect()
    }

    #[track_caller]
    pub fn assert_shows(&self, texts: &[&str]) {
        let shown = self.text();
        for text in texts {
            assert!(shown.contains(text), "no {text:?} in\n{shown}");
        }
    }
}

#[test]
fn the_smallest_screen_shows_everything_at_a_glance() {
    let mut display = Display::new(80, 25);
    let status = &mut display.fixture.subject.status;
    status.ports[1].module = Some("FINISAR FTLX8571D3BCL".into());
    (status.iommu.faults, status.iommu.last_faults) =
        (1, vec!["DMA fault: 01:00.0 wrote 0x0".into()]);
    display.fixture.log(Level::Warn, "port 01:00.0: link down");
    display.run_a_second();
    for frames in [14_880_952, 7_440_476] {
        let port = &mut display.fixture.subject.status.ports[1];
        port.tx_frames += frames;
        port.tx_bytes += frames * 60;
        display.run_a_second();
    }
    display.assert_shows(&[
        " FORWARDING ",
        "01:00.0 uplink   up 10G",
        "7.44 M    3.57 G",
        "FINISAR FTLX8571D3BCL",
        "dropped: filtered 7",
        "errors: crc 2",
        "wire core: uplink <-> 01:00.1, up",
        "protection isolated, DMA faults: 1",
        "DMA fault: 01:00.0 wrote 0x0",
        " 7.14 G  ",
        "_██ \n",
        " █  \n",
        "warning: port 01:00.0: link down",
    ]);
}

#[test]
fn only_what_changed_is_drawn_again() {
    let mut display = Display::new(128, 48);
    assert_eq!(display.run_a_second(), 128 * 48);
    assert_eq!(display.run_a_second(), 1, "only the clock's last digit");
    assert_eq!(display.fixture.subject.snapshots, 2);
}

#[test]
fn a_box_that_does_not_forward_shows_the_whole_reason() {
    let mut display = Display::new(80, 25);
    let problem = format!("line 3: {}the end\n[[wire]]", "many words ".repeat(20));
    display.fixture.subject.status.problem = Some(problem);
    (0..100).for_each(|_| display.fixture.log(Level::Info, "chatter"));
    display.run_a_second();
    display.assert_shows(&[" NOT FORWARDING ", "line 3: many", "the end", "\n [[wire]] "]);
    assert_eq!(display.text().matches("words").count(), 20);
}

#[test]
fn many_ports_lose_their_details_and_then_say_that_there_are_more() {
    let mut display = Display::new(80, 25);
    display.fixture.subject.status.ports = (0..16).map(port).collect();
    display.run_a_second();
    display.assert_shows(&["01:01.7", "protection isolated"]);
    display.fixture.subject.status.ports = (0..40).map(port).collect();
    display.run_a_second();
    display.assert_shows(&["`ports` on the serial console shows the rest", "protection isolated"]);
}

#[test]
fn any_size_and_any_counters_can_be_drawn() {
    for (columns, rows) in [(0, 0), (1, 1), (3, 60), (40, 4), (80, 25), (480, 135)] {
        let mut display = Display::new(columns, rows);
        display.run_a_second();
        let status = &mut display.fixture.subject.status;
        status.iommu.weaknesses = vec![AWKWARD.repeat(50); 50];
        for port in &mut status.ports {
            (port.rx_frames, port.tx_bytes, port.name) = (0, u64::MAX, Some(AWKWARD.into()));
            port.drops = vec![("a", u64::MAX); 3];
        }
        display.run_a_second();
        assert!(!display.text().contains('\0'), "a cell of {columns}x{rows} was never drawn");
    }
}

#[test]
fn the_title_has_as_much_of_the_hostname_as_fits() {
    let long = ["edge-1", &"x".repeat(63)].join(".");
    for (name, shown) in [("edge-1", "FORWARDING   edge-1  "), (&long, "xxx  1 core   up ")] {
        let mut display = Display::of(Fixture::new(&format!("hostname = '{name}'")), 80, 25);
        display.run_a_second();
        display.assert_shows(&[shown, " edge-1"]);
    }
}
