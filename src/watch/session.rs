//! Publishes a seat's heartbeats for the lifetime of an agent session.

use std::time::{Duration, Instant};

use crate::context::{Context, Selector};
use crate::error::Result;
use crate::replica::{Replica, Seat, SyncPolicy, open_replicas};
use crate::state::Session;
use crate::system::ProcessInfo;

const PROCESS_POLL_INTERVAL: Duration = Duration::from_millis(500);
const ACTIVITY_INTERVAL: Duration = Duration::from_secs(10);

/// Publishes heartbeats for the seats of `selector` until the process `client_pid` exits or `session` is removed.
pub(crate) fn keep_session_alive(
    context: &Context,
    selector: &Selector,
    session: &Session,
    client_pid: u32,
) -> Result<()> {
    context.home.remove_expired_sessions()?;
    let is_alive = || session.get_directory().exists() && ProcessInfo::load(client_pid).is_some();
    // Publishes on a separate thread, so that an unresponsive hub does not delay detecting the exit.
    let (context, selector) = (context.clone(), selector.clone());
    let (tick_sender, ticks) = std::sync::mpsc::sync_channel::<()>(0);
    std::thread::spawn(move || ticks.iter().for_each(|()| drop(publish_due_heartbeats(&context, &selector))));
    let mut last_tick = Instant::now();
    while is_alive() {
        if last_tick.elapsed() >= ACTIVITY_INTERVAL && tick_sender.try_send(()).is_ok() {
            last_tick = Instant::now();
        }
        std::thread::sleep(PROCESS_POLL_INTERVAL);
    }
    Ok(())
}

fn publish_due_heartbeats(context: &Context, selector: &Selector) -> Result<()> {
    let publish = |replica: Result<Replica>| {
        context.deadline.renew();
        replica?.find_seat()?.iter().for_each(Seat::publish_heartbeat);
        Ok(())
    };
    open_replicas(context, selector, SyncPolicy::Skip)?.into_iter().map(publish).fold(Ok(()), Result::and)
}
