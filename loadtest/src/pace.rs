//! Open-loop pacing: events are due by the clock, however slow the system under test is.

use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::Result;
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, clock_gettime, timerfd_create,
    timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::check::Expected;
use crate::tag::Tag;

/// `burst` events at a time, `bursts` times.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub burst: u32,
    bursts: u32,
    period: Duration,
}

/// Runs on a kernel timer, since tokio's ticks only once a millisecond.
pub struct Pacer {
    timer: AsyncFd<OwnedFd>,
    schedule: Schedule,
    run: u32,
    start_ns: u64,
    sent: u32,
}

impl Schedule {
    pub fn new(events_per_second: f64, burst: u32, duration: Duration) -> Self {
        let period = Duration::from_secs_f64(f64::from(burst) / events_per_second).max(Duration::from_nanos(1));
        let bursts = (duration.div_duration_f64(period).round() as u32).clamp(1, u32::MAX / burst);
        Self { burst, bursts, period }
    }

    pub fn expected(self, run: u32) -> Expected {
        Expected { run, writers: 1, each: self.burst * self.bursts }
    }
}

impl Pacer {
    pub fn start(schedule: Schedule, run: u32) -> Result<Self> {
        // Whatever was set up last settles meanwhile.
        let start_ns = now() + 200_000_000;
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        let ticks = Itimerspec {
            it_value: Duration::from_nanos(start_ns).try_into()?,
            it_interval: schedule.period.try_into()?,
        };
        timerfd_settime(&timer, TimerfdTimerFlags::ABSTIME, &ticks)?;
        #[expect(unsafe_code, reason = "tokio has no safe way to wait on a descriptor of another kind")]
        // SAFETY: an `OwnedFd` stays open and the same until it is dropped.
        let timer = unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) }?;
        Ok(Self { timer, schedule, run, start_ns, sent: 0 })
    }

    /// Waits for the next burst to be due, and gives its first tag. A late one is not skipped, and keeps its time.
    pub async fn next(&mut self) -> Result<Option<Tag>> {
        if self.sent == self.schedule.bursts {
            return Ok(None);
        }
        let due_ns = self.start_ns + (self.schedule.period * self.sent).as_nanos() as u64;
        while now() < due_ns {
            self.timer.async_io(Interest::READABLE, |timer| Ok(rustix::io::read(timer, &mut [0; 8])?)).await?;
        }
        let sequence = self.sent * self.schedule.burst;
        self.sent += 1;
        Ok(Some(Tag { run: self.run, writer: 0, sequence, due_ns }))
    }
}

/// The monotonic clock, in nanoseconds.
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
