//! Shortens a failing sequence by dropping runs of steps, long runs first.

/// Keeps the last step, which is the one that failed. Calls `still_fails` at most `attempts` times.
pub fn shrink<T: Clone>(
    mut steps: Vec<T>,
    mut attempts: usize,
    mut still_fails: impl FnMut(&[T]) -> bool,
) -> Vec<T> {
    let mut run_length = steps.len().div_ceil(2);
    while run_length > 0 {
        let length_before = steps.len();
        let mut end = steps.len() - 1;
        while end > 0 && attempts > 0 {
            attempts -= 1;
            let start = end.saturating_sub(run_length);
            let candidate = [&steps[..start], &steps[end..]].concat();
            if still_fails(&candidate) {
                steps = candidate;
            }
            end = start;
        }
        // Dropping one step can free another, so single steps are tried until none goes.
        if run_length > 1 || steps.len() == length_before {
            run_length /= 2;
        }
    }
    steps
}
