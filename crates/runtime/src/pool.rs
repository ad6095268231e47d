//! The threads, which take turns of jobs that have something to do. They are started as they are needed.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Instant;

use freshet_log::Waker;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::Clock;
use crate::processor_time::{Speed, thread_time};

/// For each thread that plans or runs a query: both recurse, and unoptimized builds use much more stack for it.
pub const STACK_SIZE: usize = 16 << 20;
/// For the starts of tasks, and as many for other errands.
const ERRAND_THREADS: usize = 6;

pub(crate) trait Job: Send + 'static {
    /// Does a bounded amount of work.
    fn turn(&mut self) -> NextTurn;
}

pub(crate) enum NextTurn {
    Now,
    /// Or earlier, if the job is woken.
    At(Instant),
    WhenWoken,
    Never,
}

/// Each kind of job has threads of its own, so that none holds up another.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// Runs persistent queries, and never waits.
    Worker,
    /// Serves a push query.
    Client,
    /// May wait for long. There are few of these, and each can have a thread.
    Waiting,
    /// Asks the log what tasks need to start. There may be thousands at once.
    Start,
    /// Asks the log something for tasks that run.
    Errand,
}

const THREAD_NAMES: [&str; 5] = ["worker", "client", "waiting", "start", "errand"];

pub(crate) struct Pool {
    shared: Arc<Shared>,
    pub jobs: Jobs,
}

/// Spawns jobs for as long as the pool is there.
#[derive(Clone)]
pub(crate) struct Jobs {
    shared: Weak<Shared>,
    pub clock: Clock,
}

struct Shared {
    schedule: Mutex<Schedule>,
    /// For each kind.
    most_threads: [usize; THREAD_NAMES.len()],
    went_idle: Condvar,
    clock: Clock,
}

type JobId = u64;

#[derive(Default)]
struct Schedule {
    jobs: HashMap<JobId, Scheduled>,
    /// For each kind.
    queues: [Queue; THREAD_NAMES.len()],
    threads: Vec<JoinHandle<()>>,
    running: usize,
    last_id: JobId,
    closed: bool,
    workers_speed: Speed,
}

#[derive(Default)]
struct Queue {
    ready: VecDeque<JobId>,
    alarms: BTreeSet<(Instant, JobId)>,
    threads: usize,
    /// Those that are in no turn.
    free_threads: usize,
    /// The last to fall asleep is called first. Its caches and its allocator's pages are still warm.
    sleepers: Vec<Arc<Condvar>>,
}

struct Scheduled {
    turn: Arc<dyn Fn() -> NextTurn + Send + Sync>,
    kind: usize,
    status: Status,
}

#[derive(Clone, Copy)]
enum Status {
    Asleep(Option<Instant>),
    Ready,
    Running { woken: bool },
}

pub(crate) struct JobHandle<J> {
    job: Arc<Mutex<Option<J>>>,
    pub wake: Waker,
}

impl<J> JobHandle<J> {
    /// Takes the job out of the pool, once its present turn is over.
    pub fn take(&self) -> Option<J> {
        let job = self.job.lock().take();
        (self.wake)();
        job
    }
}

impl Pool {
    pub fn new(workers: usize, clock: Clock) -> Pool {
        let most_threads = [workers, workers, usize::MAX, ERRAND_THREADS, ERRAND_THREADS];
        let most_threads = most_threads.map(|most| if clock.is_simulated() { 0 } else { most });
        let (schedule, went_idle) = Default::default();
        let shared = Arc::new(Shared { schedule, most_threads, went_idle, clock: clock.clone() });
        Pool { jobs: Jobs { shared: Arc::downgrade(&shared), clock }, shared }
    }

    /// For a client's query.
    pub fn spawn<J: Job, E>(&self, make: impl FnOnce(Waker) -> Result<J, E>) -> Result<JobHandle<J>, E> {
        self.jobs.try_spawn(Kind::Client, make)
    }

    pub fn wait_until_idle(&self) {
        self.shared.went_idle.wait_while(&mut self.shared.schedule.lock(), |schedule| schedule.is_busy());
    }

    /// See [`Runtime::step`](crate::Runtime::step).
    pub fn step(&self, choose: impl FnOnce(usize) -> usize) -> bool {
        let mut schedule = self.shared.schedule.lock();
        (0..THREAD_NAMES.len()).for_each(|kind| schedule.sound_alarms(kind, self.shared.clock.now()));
        let queues = schedule.queues.iter().enumerate();
        let ready = Vec::from_iter(queues.flat_map(|(kind, queue)| (0..queue.ready.len()).map(move |at| (kind, at))));
        if ready.is_empty() {
            return false;
        }
        let (kind, at) = ready[choose(ready.len())];
        let id = schedule.queues[kind].ready.remove(at).expect("it has just been listed");
        run(&mut schedule, id);
        true
    }

    pub fn next_alarm(&self) -> Option<Instant> {
        self.shared.schedule.lock().queues.iter().filter_map(|queue| Some(queue.alarms.first()?.0)).min()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let threads = {
            let mut schedule = self.shared.schedule.lock();
            schedule.closed = true;
            schedule.queues.iter().flat_map(|queue| &queue.sleepers).for_each(|sleeper| _ = sleeper.notify_one());
            std::mem::take(&mut schedule.threads)
        };

        // A thread that panicked has reported it already.
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Jobs {
    /// If a worker is in a turn, the part of a core that workers have lately had during theirs.
    pub fn busy_workers_speed(&self) -> Option<f64> {
        let shared = self.shared.upgrade()?;
        let schedule = shared.schedule.lock();
        let workers = &schedule.queues[Kind::Worker as usize];
        (workers.free_threads < workers.threads).then(|| schedule.workers_speed.part_of_a_core())
    }

    /// `make` gets the waker that asks for the job's next turn.
    pub fn spawn<J: Job>(&self, kind: Kind, make: impl FnOnce(Waker) -> J) -> JobHandle<J> {
        let Ok(handle) = self.try_spawn(kind, |waker| Ok::<_, Infallible>(make(waker)));
        handle
    }

    pub fn try_spawn<J: Job, E>(
        &self,
        kind: Kind,
        make: impl FnOnce(Waker) -> Result<J, E>,
    ) -> Result<JobHandle<J>, E> {
        let (pool, weak, kind) = (self.shared.upgrade(), self.shared.clone(), kind as usize);
        let id = pool.as_ref().map_or(0, |pool| {
            let mut schedule = pool.schedule.lock();
            schedule.last_id += 1;
            schedule.last_id
        });
        let wake: Waker = Arc::new(move || weak.upgrade().iter().for_each(|shared| shared.wake(id)));
        let job = Arc::new(Mutex::new(Some(make(wake.clone())?)));
        let slot = job.clone();
        let turn = Arc::new(move || {
            let mut guard = slot.lock();
            let next = guard.as_mut().map_or(NextTurn::Never, Job::turn);
            // A busy job would otherwise take the lock again before `take` gets it.
            MutexGuard::unlock_fair(guard);
            next
        });
        if let Some(pool) = pool {
            let mut schedule = pool.schedule.lock();
            schedule.jobs.insert(id, Scheduled { turn, kind, status: Status::Ready });
            schedule.queues[kind].ready.push_back(id);
            pool.call_thread(&mut schedule, kind);
        }
        Ok(JobHandle { job, wake })
    }
}

impl Shared {
    fn wake(self: &Arc<Self>, id: JobId) {
        let mut schedule = self.schedule.lock();
        if let Some(kind) = schedule.wake(id) {
            self.call_thread(&mut schedule, kind);
        }
    }

    fn call_thread(self: &Arc<Self>, schedule: &mut Schedule, kind: usize) {
        let queue = &mut schedule.queues[kind];
        if queue.free_threads > 0 {
            queue.sleepers.pop().inspect(|sleeper| _ = sleeper.notify_one());
        } else if queue.threads < self.most_threads[kind] && !schedule.closed {
            let (shared, name) = (self.clone(), format!("{}-{}", THREAD_NAMES[kind], queue.threads));
            match std::thread::Builder::new().stack_size(STACK_SIZE).name(name).spawn(move || shared.work(kind)) {
                Ok(thread) => {
                    (queue.threads, queue.free_threads) = (queue.threads + 1, 1);
                    schedule.threads.push(thread);
                }
                Err(error) => tracing::error!("cannot start a thread: {error}"),
            }
        }
    }

    fn work(self: &Arc<Self>, kind: usize) {
        let (mut schedule, called) = (self.schedule.lock(), Arc::new(Condvar::new()));
        while !schedule.closed {
            schedule.sound_alarms(kind, self.clock.now());
            let queue = &mut schedule.queues[kind];
            let (next, alarm) = (queue.ready.pop_front(), queue.alarms.first().map(|&(at, _)| at));
            let Some(id) = next else {
                if !queue.sleepers.iter().any(|sleeper| Arc::ptr_eq(sleeper, &called)) {
                    queue.sleepers.push(called.clone());
                }
                if !schedule.is_busy() {
                    self.went_idle.notify_all();
                }
                match alarm {
                    Some(at) => drop(called.wait_until(&mut schedule, at)),
                    None => called.wait(&mut schedule),
                }
                continue;
            };
            queue.free_threads -= 1;
            queue.sleepers.retain(|sleeper| !Arc::ptr_eq(sleeper, &called));
            if !queue.ready.is_empty() || alarm.is_some() {
                // This thread may have been the one that waited for the next alarm.
                self.call_thread(&mut schedule, kind);
            }
            run(&mut schedule, id);
            schedule.queues[kind].free_threads += 1;
        }
    }
}

fn run(schedule: &mut MutexGuard<Schedule>, id: JobId) {
    let job = schedule.jobs.get_mut(&id).expect("a ready job is scheduled");
    job.status = Status::Running { woken: false };
    let (turn, is_workers) = (job.turn.clone(), job.kind == Kind::Worker as usize);
    schedule.running += 1;
    // Reading a thread's time is a system call, so it is not done under the lock.
    let (next, took) = MutexGuard::unlocked(schedule, move || {
        let began = is_workers.then(|| (Instant::now(), thread_time()));
        (turn(), began.map(|(at, time)| (at.elapsed(), thread_time() - time)))
    });
    took.into_iter().for_each(|(elapsed, used)| schedule.workers_speed.note(elapsed, used));
    if let Some(ended) = schedule.finish(id, next) {
        // Dropping a job can call its waker, which takes this lock.
        MutexGuard::unlocked(schedule, move || drop(ended));
    }
    schedule.running -= 1;
}

impl Schedule {
    fn is_busy(&self) -> bool {
        self.running > 0 || self.queues.iter().any(|queue| !queue.ready.is_empty())
    }

    fn sound_alarms(&mut self, kind: usize, now: Instant) {
        while let Some(&(_, id)) = self.queues[kind].alarms.first().filter(|(at, _)| *at <= now) {
            self.wake(id);
        }
    }

    /// Returns the job's kind if it has become ready.
    fn wake(&mut self, id: JobId) -> Option<usize> {
        let job = self.jobs.get_mut(&id)?;
        match job.status {
            Status::Asleep(alarm) => {
                let queue = &mut self.queues[job.kind];
                job.status = Status::Ready;
                alarm.into_iter().for_each(|alarm| _ = queue.alarms.remove(&(alarm, id)));
                queue.ready.push_back(id);
                return Some(job.kind);
            }
            Status::Running { .. } => job.status = Status::Running { woken: true },
            Status::Ready => {}
        }
        None
    }

    /// Returns the job if it has ended.
    fn finish(&mut self, id: JobId, next: NextTurn) -> Option<Scheduled> {
        let job = self.jobs.get_mut(&id).expect("a running job is scheduled");
        let queue = &mut self.queues[job.kind];
        match (next, job.status) {
            (NextTurn::Never, _) => return self.jobs.remove(&id),
            (NextTurn::At(alarm), Status::Running { woken: false }) => {
                job.status = Status::Asleep(Some(alarm));
                queue.alarms.insert((alarm, id));
            }
            (NextTurn::WhenWoken, Status::Running { woken: false }) => job.status = Status::Asleep(None),
            _ => {
                job.status = Status::Ready;
                queue.ready.push_back(id);
            }
        }
        None
    }
}
