//! The worker threads, which take turns of jobs that have something to do.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Instant;

use freshet_log::Waker;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// For each thread that plans or runs a query: both recurse, and unoptimized builds use much more stack for it.
pub const STACK_SIZE: usize = 16 << 20;

pub(crate) trait Job: Send + 'static {
    /// Does a bounded amount of work.
    fn turn(&mut self) -> NextTurn;
}

pub(crate) enum NextTurn {
    Now,
    /// Or earlier, if the job is woken.
    At(Instant),
    Never,
}

pub(crate) struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    schedule: Mutex<Schedule>,
    work_arrived: Condvar,
    went_idle: Condvar,
}

type JobId = u64;

#[derive(Default)]
struct Schedule {
    jobs: HashMap<JobId, Scheduled>,
    ready: VecDeque<JobId>,
    alarms: BTreeSet<(Instant, JobId)>,
    running: usize,
    last_id: JobId,
    closed: bool,
}

struct Scheduled {
    turn: Arc<dyn Fn() -> NextTurn + Send + Sync>,
    status: Status,
}

#[derive(Clone, Copy)]
enum Status {
    Asleep(Instant),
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
    pub fn new(workers: usize) -> std::io::Result<Pool> {
        let mut pool = Pool { shared: Arc::default(), workers: Vec::new() };
        for number in 0..workers {
            let (shared, thread) = (pool.shared.clone(), std::thread::Builder::new().stack_size(STACK_SIZE));
            pool.workers.push(thread.name(format!("worker-{number}")).spawn(move || shared.work())?);
        }
        Ok(pool)
    }

    pub fn size(&self) -> usize {
        self.workers.len()
    }

    /// `make` gets the waker that asks for the job's next turn.
    pub fn spawn<J: Job, E>(&self, make: impl FnOnce(Waker) -> Result<J, E>) -> Result<JobHandle<J>, E> {
        let id = {
            let mut schedule = self.shared.schedule.lock();
            schedule.last_id += 1;
            schedule.last_id
        };
        let shared: Weak<Shared> = Arc::downgrade(&self.shared);
        let wake: Waker = Arc::new(move || shared.upgrade().iter().for_each(|shared| shared.wake(id)));
        let job = Arc::new(Mutex::new(Some(make(wake.clone())?)));
        let slot = job.clone();
        let turn = Arc::new(move || {
            let mut guard = slot.lock();
            let next = guard.as_mut().map_or(NextTurn::Never, Job::turn);
            // A busy job would otherwise take the lock again before `take` gets it.
            MutexGuard::unlock_fair(guard);
            next
        });
        let mut schedule = self.shared.schedule.lock();
        schedule.jobs.insert(id, Scheduled { turn, status: Status::Ready });
        schedule.ready.push_back(id);
        self.shared.work_arrived.notify_one();
        Ok(JobHandle { job, wake })
    }

    pub fn wait_until_idle(&self) {
        let is_busy = |schedule: &mut Schedule| schedule.running > 0 || !schedule.ready.is_empty();
        self.shared.went_idle.wait_while(&mut self.shared.schedule.lock(), is_busy);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.schedule.lock().closed = true;
        self.shared.work_arrived.notify_all();
        // A worker that panicked has reported it already.
        self.workers.drain(..).for_each(|worker| drop(worker.join()));
    }
}

impl Shared {
    fn wake(&self, id: JobId) {
        if self.schedule.lock().wake(id) {
            self.work_arrived.notify_one();
        }
    }

    fn work(&self) {
        let mut schedule = self.schedule.lock();
        while !schedule.closed {
            let now = Instant::now();
            while let Some(&(_, id)) = schedule.alarms.first().filter(|(at, _)| *at <= now) {
                schedule.wake(id);
            }
            let Some(id) = schedule.ready.pop_front() else {
                self.went_idle.notify_all();
                match schedule.alarms.first() {
                    Some(&(at, _)) => drop(self.work_arrived.wait_until(&mut schedule, at)),
                    None => self.work_arrived.wait(&mut schedule),
                }
                continue;
            };
            if !schedule.ready.is_empty() || !schedule.alarms.is_empty() {
                // This worker may have been the one that waited for the next alarm.
                self.work_arrived.notify_one();
            }
            let turn = schedule.start(id);
            let next = MutexGuard::unlocked(&mut schedule, move || turn());
            if let Some(ended) = schedule.finish(id, next) {
                // Dropping a job can call its waker, which takes this lock.
                MutexGuard::unlocked(&mut schedule, move || drop(ended));
            }
        }
    }
}

impl Schedule {
    /// True if the job has become ready.
    fn wake(&mut self, id: JobId) -> bool {
        let Some(job) = self.jobs.get_mut(&id) else { return false };
        match job.status {
            Status::Asleep(alarm) => {
                job.status = Status::Ready;
                self.alarms.remove(&(alarm, id));
                self.ready.push_back(id);
                return true;
            }
            Status::Running { .. } => job.status = Status::Running { woken: true },
            Status::Ready => {}
        }
        false
    }

    fn start(&mut self, id: JobId) -> Arc<dyn Fn() -> NextTurn + Send + Sync> {
        let job = self.jobs.get_mut(&id).expect("a ready job is scheduled");
        job.status = Status::Running { woken: false };
        self.running += 1;
        job.turn.clone()
    }

    /// Returns the job if it has ended.
    fn finish(&mut self, id: JobId, next: NextTurn) -> Option<Scheduled> {
        self.running -= 1;
        let job = self.jobs.get_mut(&id).expect("a running job is scheduled");
        match (next, job.status) {
            (NextTurn::Never, _) => return self.jobs.remove(&id),
            (NextTurn::At(alarm), Status::Running { woken: false }) => {
                job.status = Status::Asleep(alarm);
                self.alarms.insert((alarm, id));
            }
            _ => {
                job.status = Status::Ready;
                self.ready.push_back(id);
            }
        }
        None
    }
}
