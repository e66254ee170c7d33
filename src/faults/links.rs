//! What a test has done to the brokers of `--brokers N` and to the links between them.
//!
//! A message that meets a closed link is held, as TCP would hold it, and arrives when the link opens again. A paused
//! broker has all of its links closed, and those to its clients too, so from outside it is a process that is frozen.

use std::collections::BTreeSet;

use tokio::sync::watch;

use crate::config::CONTROLLER_ID;

#[derive(Default)]
pub(crate) struct Links(watch::Sender<State>);

#[derive(Default)]
struct State {
    paused: BTreeSet<i32>,
    /// The ends of each link that is cut, with the lesser id first.
    cut: BTreeSet<[i32; 2]>,
    crash: Option<Crash>,
}

#[derive(Clone, Copy, PartialEq)]
enum Crash {
    /// The broker is about to be killed, and reaches no other broker any more.
    Doomed(i32),
    Restarting,
}

fn in_order([one, other]: [i32; 2]) -> [i32; 2] {
    [one.min(other), one.max(other)]
}

impl State {
    fn is_open(&self, [one, other]: [i32; 2]) -> bool {
        let is_between_brokers = one != CONTROLLER_ID && other != CONTROLLER_ID;
        let is_closed_at =
            |id| self.paused.contains(&id) || is_between_brokers && self.crash == Some(Crash::Doomed(id));
        !self.cut.contains(&in_order([one, other])) && !is_closed_at(one) && !is_closed_at(other)
    }
}

impl Links {
    pub fn is_open(&self, ends: [i32; 2]) -> bool {
        self.0.borrow().is_open(ends)
    }

    pub async fn opened(&self, ends: [i32; 2]) {
        self.wait_for(|state| state.is_open(ends)).await;
    }

    pub fn set_cut(&self, ends: [i32; 2], is_cut: bool) {
        let ends = in_order(ends);
        self.0
            .send_if_modified(|state| if is_cut { state.cut.insert(ends) } else { state.cut.remove(&ends) });
    }

    pub fn is_cut(&self, ends: [i32; 2]) -> bool {
        self.0.borrow().cut.contains(&in_order(ends))
    }

    pub fn cut(&self) -> Vec<[i32; 2]> {
        self.0.borrow().cut.iter().copied().collect()
    }

    pub fn is_paused(&self, id: i32) -> bool {
        self.0.borrow().paused.contains(&id)
    }

    pub async fn resumed(&self, id: i32) {
        self.wait_for(|state| !state.paused.contains(&id)).await;
    }

    pub fn set_paused(&self, id: i32, is_paused: bool) {
        self.0.send_if_modified(
            |state| if is_paused { state.paused.insert(id) } else { state.paused.remove(&id) },
        );
    }

    /// Cuts the broker off from the others, and asks for it to be killed and started again. It does nothing while
    /// another crash is under way.
    pub fn begin_crash(&self, id: i32) {
        self.0.send_modify(|state| _ = state.crash.get_or_insert(Crash::Doomed(id)));
    }

    /// Waits for a crash to begin, and returns its broker's id.
    pub async fn doomed(&self) -> i32 {
        loop {
            self.wait_for(|state| matches!(state.crash, Some(Crash::Doomed(_)))).await;
            if let Some(Crash::Doomed(id)) = self.0.borrow().crash {
                return id;
            }
        }
    }

    pub fn note_crashed(&self) {
        self.0.send_modify(|state| state.crash = Some(Crash::Restarting));
    }

    pub fn end_crash(&self) {
        self.0.send_modify(|state| state.crash = None);
    }

    pub(super) fn reset(&self) {
        self.0.send_replace(State::default());
    }

    async fn wait_for(&self, condition: impl Fn(&State) -> bool) {
        // This cannot fail, as `self` is the sender.
        let _ = self.0.subscribe().wait_for(condition).await;
    }
}

#[test]
fn a_link_is_closed_by_a_cut_by_a_pause_at_either_end_and_by_a_crash() {
    let links = Links::default();
    let open = || [[2, 1], [1, 3], [2, 3], [CONTROLLER_ID, 1]].map(|ends| links.is_open(ends));

    links.set_cut([1, 2], true);
    assert_eq!(open(), [false, true, true, true]);
    links.set_cut([2, 1], false);
    links.set_paused(1, true);
    assert_eq!(open(), [false, false, true, false]);
    links.reset();
    links.begin_crash(1);
    links.begin_crash(2);
    assert_eq!(open(), [false, false, true, true]);
    links.note_crashed();
    assert_eq!(open(), [true; 4]);
}
