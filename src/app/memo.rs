//! A value that is recomputed, in the background or at once, whenever its key changes.

use std::{
    sync::mpsc::{self, Receiver, TryRecvError},
    time::{Duration, Instant},
};

use super::{
    TaskKind,
    tasks::{TaskContext, Tasks},
};

/// A throttled value is recomputed after this multiple of the time that its computation took.
const COOLDOWN_FACTOR: u32 = 100;
const MAX_COOLDOWN: Duration = Duration::from_secs(10);

struct Computed<V> {
    value: V,
    cooldown_end: Instant,
}

pub(super) struct Memo<K, V> {
    /// The value is `None` if its computation panicked, which is then not repeated.
    completed: Option<(K, Option<V>)>,
    running: Option<(K, Receiver<Computed<V>>)>,
    cooldown_end: Option<Instant>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self { completed: None, running: None, cooldown_end: None }
    }
}

impl<K: PartialEq, V: Send + 'static> Memo<K, V> {
    /// Spawns `compute(&get_input())`, unless the value for `key` exists or a computation is running.
    pub fn request<I: Send + 'static>(
        &mut self,
        key: K,
        tasks: &mut Tasks,
        get_input: impl FnOnce() -> I,
        compute: impl FnOnce(&I) -> V + Send + 'static,
    ) {
        self.request_as(TaskKind::Background, key, tasks, get_input, |input, _| compute(input));
    }

    /// Like [`Self::request`], as a task of `kind` that `compute` can report progress to.
    pub fn request_as<I: Send + 'static>(
        &mut self,
        kind: TaskKind,
        key: K,
        tasks: &mut Tasks,
        get_input: impl FnOnce() -> I,
        compute: impl FnOnce(&I, &TaskContext) -> V + Send + 'static,
    ) {
        self.collect_result();
        if self.running.is_some() || self.has_key(&key) {
            return;
        }
        let (sender, receiver) = mpsc::channel();
        let input = get_input();
        tasks.spawn(kind, move |task| {
            let start_time = Instant::now();
            let value = compute(&input, task);
            let cooldown_end =
                Instant::now() + MAX_COOLDOWN.min(start_time.elapsed() * COOLDOWN_FACTOR);
            // The receiver is gone once the run has been closed.
            sender.send(Computed { value, cooldown_end }).ok();
            Ok(())
        });
        self.running = Some((key, receiver));
    }

    /// How long to postpone computing the value for `key`, if the latest value's key is different
    /// but satisfies `is_acceptable`. It bounds the CPU time spent on a run that keeps growing.
    pub fn remaining_cooldown(
        &mut self,
        key: &K,
        is_acceptable: impl FnOnce(&K) -> bool,
    ) -> Option<Duration> {
        self.collect_result();
        if self.has_key(key) {
            return None;
        }
        self.get_if(is_acceptable)?;
        self.cooldown_end?.checked_duration_since(Instant::now())
    }

    /// Removes a finished value. Its key is still not computed again.
    pub fn take_new_result(&mut self) -> Option<V> {
        self.collect_result();
        self.completed.as_mut()?.1.take()
    }

    fn collect_result(&mut self) {
        let Some((key, receiver)) = self.running.take() else { return };
        match receiver.try_recv() {
            Err(TryRecvError::Empty) => self.running = Some((key, receiver)),
            Err(TryRecvError::Disconnected) => self.completed = Some((key, None)),
            Ok(computed) => {
                self.completed = Some((key, Some(computed.value)));
                self.cooldown_end = Some(computed.cooldown_end);
            }
        }
    }

    /// Computes the value for `key` on the calling thread, unless it exists.
    pub fn compute_now(&mut self, key: K, compute: impl FnOnce() -> V) {
        if !self.has_key(&key) {
            self.completed = Some((key, Some(compute())));
            self.running = None;
        }
    }

    fn has_key(&self, key: &K) -> bool {
        self.completed.as_ref().is_some_and(|(completed_key, _)| completed_key == key)
    }

    /// The most recent value, which may be for an earlier key.
    pub fn latest(&self) -> Option<&V> {
        self.get_if(|_| true)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.get_if(|completed_key| completed_key == key)
    }

    /// The most recent value, if its key satisfies `predicate`.
    pub fn get_if(&self, predicate: impl FnOnce(&K) -> bool) -> Option<&V> {
        let (key, value) = self.completed.as_ref()?;
        if predicate(key) { value.as_ref() } else { None }
    }
}
