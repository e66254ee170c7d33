//! State that many read and one changes, where neither waits for the other's work.

use std::sync::Arc;

use parking_lot::RwLock;

/// Readers take a snapshot, and may keep it for as long as they like. The lock is held only to copy or swap a pointer.
///
/// Each change clones `T`, so `T` must be made of collections that share their structure, such as those of `rpds`.
pub(crate) struct Published<T>(RwLock<Arc<T>>);

impl<T: Clone> Published<T> {
    pub fn new(state: T) -> Self {
        Self(RwLock::new(Arc::new(state)))
    }

    pub fn snapshot(&self) -> Arc<T> {
        self.0.read().clone()
    }

    /// The callers must take turns, or one's change would undo another's.
    pub fn update(&self, change: impl FnOnce(&mut T)) {
        // This also keeps the old state from being freed while the lock is held.
        let old = self.snapshot();
        let mut new = T::clone(&old);
        change(&mut new);
        *self.0.write() = Arc::new(new);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_is_served_in_the_middle_of_a_change_and_its_snapshot_stays_as_it_was() {
        let published = Published::new(1);
        let before = published.snapshot();

        published.update(|state| {
            *state = 2;
            assert_eq!(*published.snapshot(), 1);
        });

        assert_eq!((*before, *published.snapshot()), (1, 2));
    }
}
