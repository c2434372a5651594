//! Requests and replies over pipes. A message hands over the turn to use the shared memory, and the
//! system calls that carry it order the two sides' reads and writes. An ordinary step is a few
//! bytes each way. Nobody spins, so a waiting worker leaves its core to the learner.

use std::{
    io::{self, Read, Write},
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

/// Writes one message: its length, then its bytes.
pub fn send(pipe: &mut impl Write, message: &[u8]) -> io::Result<()> {
    pipe.write_all(&(message.len() as u64).to_le_bytes())?;
    pipe.write_all(message)
}

/// Blocks for one message. `None` means that the other side has gone.
pub fn receive(pipe: &mut impl Read) -> Option<Vec<u8>> {
    let mut header = [0; 8];
    pipe.read_exact(&mut header).ok()?;
    let length = u64::from_le_bytes(header);
    let mut message = Vec::new();
    pipe.take(length).read_to_end(&mut message).ok()?;
    (message.len() as u64 == length).then_some(message)
}

/// So short a message fits into the empty pipe of any system.
const SHORT: usize = 64;

#[derive(Default)]
struct Status {
    /// The requests that have yet to be answered.
    pending: usize,
    latest_reply: Option<Vec<u8>>,
    is_gone: bool,
}

/// The writing end of a pipe whose reader may be stuck. Sending never blocks.
struct Outbox<W> {
    pipe: Arc<Mutex<W>>,
    queue: Sender<Vec<u8>>,
}

impl<W: Write + Send + 'static> Outbox<W> {
    fn new(pipe: W, name: String) -> io::Result<Self> {
        let pipe = Arc::new(Mutex::new(pipe));
        let (queue, queued) = mpsc::channel::<Vec<u8>>();
        let shared = Arc::clone(&pipe);
        let write = move || queued.iter().try_for_each(|m| Self::write(&shared, &m));
        thread::Builder::new().name(name).spawn(write)?;
        Ok(Self { pipe, queue })
    }

    /// Returns false if the pipe is known to be broken. `is_drained` says that all earlier messages
    /// have been read, in which case a short one is sure to fit, and is spared the thread.
    fn send(&self, message: &[u8], is_drained: bool) -> bool {
        if is_drained && message.len() <= SHORT {
            Self::write(&self.pipe, message).is_ok()
        } else {
            self.queue.send(message.to_vec()).is_ok()
        }
    }

    fn write(pipe: &Mutex<W>, message: &[u8]) -> io::Result<()> {
        let mut pipe = pipe.lock().unwrap_or_else(PoisonError::into_inner);
        send(&mut *pipe, message)
    }
}

/// The parent's end of every worker's pipes.
pub struct Switchboard<W> {
    requests: Vec<Outbox<W>>,
    statuses: Vec<Status>,
    /// A worker's reply, or `None` once it has gone.
    changes: Receiver<(usize, Option<Vec<u8>>)>,
}

impl<W: Write + Send + 'static> Switchboard<W> {
    /// Each pipe gets a thread, because Windows cannot wait on pipes with a time limit.
    pub fn new(pipes: Vec<(W, impl Read + Send + 'static)>) -> io::Result<Self> {
        let (report, changes) = mpsc::channel();
        let mut requests = Vec::new();
        for (worker, (request_pipe, mut reply_pipe)) in pipes.into_iter().enumerate() {
            let report = report.clone();
            // Reports go unheard only once the switchboard has been dropped.
            let listen = move || {
                while let Some(reply) = receive(&mut reply_pipe) {
                    let _ = report.send((worker, Some(reply)));
                }
                drop(reply_pipe);
                let _ = report.send((worker, None));
            };
            let name = format!("rlgym-sb3-reply-{worker}");
            thread::Builder::new().name(name).spawn(listen)?;
            let name = format!("rlgym-sb3-request-{worker}");
            requests.push(Outbox::new(request_pipe, name)?);
        }
        Ok(Self {
            statuses: requests.iter().map(|_| Status::default()).collect(),
            requests,
            changes,
        })
    }

    /// Sends each worker its request, if it has one, to follow any that it has yet to answer.
    /// All earlier replies are forgotten.
    pub fn send(&mut self, requests: &[Option<&[u8]>]) {
        let workers = self.requests.iter().zip(&mut self.statuses);
        for ((outbox, status), request) in workers.zip(requests) {
            status.latest_reply = None;
            if let (Some(request), false) = (request, status.is_gone) {
                status.is_gone = !outbox.send(request, status.pending == 0);
                status.pending += 1;
            }
        }
    }

    /// Waits until no worker has more than `left` requests to answer, or for `limit`. Returns
    /// whether none has.
    pub fn wait(&mut self, limit: Duration, left: usize) -> bool {
        let deadline = Instant::now() + limit;
        while !self.busy(left).is_empty() {
            let time_left = deadline.saturating_duration_since(Instant::now());
            let Ok((worker, reply)) = self.changes.recv_timeout(time_left) else {
                return false;
            };
            let status = &mut self.statuses[worker];
            status.is_gone |= reply.is_none();
            status.pending = status.pending.saturating_sub(1);
            status.latest_reply = reply;
        }
        true
    }

    /// Those that have more than `left` requests to answer.
    pub fn busy(&self, left: usize) -> Vec<usize> {
        self.workers_that(|status| !status.is_gone && status.pending > left)
    }

    pub fn gone(&self) -> Vec<usize> {
        self.workers_that(|status| status.is_gone)
    }

    /// Each worker's latest reply since the last `send`, if it has made one.
    pub fn replies(&self) -> impl Iterator<Item = Option<&[u8]>> {
        (self.statuses.iter()).map(|status| status.latest_reply.as_deref())
    }

    fn workers_that(&self, is_such: impl Fn(&Status) -> bool) -> Vec<usize> {
        let workers = 0..self.statuses.len();
        workers.filter(|&w| is_such(&self.statuses[w])).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{PipeReader, PipeWriter};

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(20);

    fn connect(workers: usize) -> (Switchboard<PipeWriter>, Vec<(PipeReader, PipeWriter)>) {
        let (parent_ends, worker_ends) = (0..workers)
            .map(|_| {
                let (request_reader, request_writer) = io::pipe().unwrap();
                let (reply_reader, reply_writer) = io::pipe().unwrap();
                let parent = (request_writer, reply_reader);
                (parent, (request_reader, reply_writer))
            })
            .unzip();
        (Switchboard::new(parent_ends).unwrap(), worker_ends)
    }

    #[test]
    fn messages_of_any_size_come_back_from_the_worker_that_got_them() {
        let (mut board, workers) = connect(3);
        for (mut requests, mut replies) in workers {
            thread::spawn(move || {
                while let Some(message) = receive(&mut requests) {
                    send(&mut replies, &message).unwrap();
                }
            });
        }
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..200 {
            let messages = [(); 3].map(|()| {
                let size = rng.choice([0, 1, 8, 200_000]).unwrap();
                rng.bool().then(|| vec![rng.u8(..); size])
            });
            let requests = messages.each_ref().map(Option::as_deref);
            board.send(&requests);
            assert!(board.wait(PATIENCE, 0));
            assert!(board.replies().eq(requests));
        }
    }

    #[test]
    fn a_silent_worker_stays_busy_and_a_closed_one_is_gone() {
        let (mut board, mut workers) = connect(2);
        board.send(&[Some(&[]), Some(&[])]);
        assert!(!board.wait(Duration::from_millis(20), 0));
        assert_eq!(board.busy(0), [0, 1]);

        workers.pop();
        send(&mut workers[0].1, b"late").unwrap();
        assert!(board.wait(PATIENCE, 0));
        assert_eq!(board.gone(), [1]);
        assert!(board.replies().eq([Some(&b"late"[..]), None]));
    }

    #[test]
    fn messages_wait_in_order_for_a_worker_that_is_not_reading() {
        let (mut board, mut workers) = connect(1);
        let messages = [vec![7; 5_000_000], vec![], b"close".to_vec()];
        for message in &messages {
            board.send(&[Some(message)]);
        }
        assert!(!board.wait(Duration::from_millis(20), 0));
        for message in messages {
            assert_eq!(receive(&mut workers[0].0), Some(message));
        }
    }

    #[test]
    fn a_wait_may_leave_later_requests_unanswered() {
        let (mut board, mut workers) = connect(2);
        for request in [b"a", b"b"] {
            board.send(&[Some(request), Some(request)]);
        }
        send(&mut workers[0].1, b"a").unwrap();
        send(&mut workers[0].1, b"b").unwrap();
        assert!(!board.wait(Duration::from_millis(20), 1));
        assert_eq!(board.busy(1), [1]);

        send(&mut workers[1].1, b"a").unwrap();
        assert!(board.wait(PATIENCE, 1));
        assert_eq!(board.busy(0), [1]);
    }

    #[test]
    fn half_a_message_is_no_message() {
        let mut bytes = Vec::new();
        send(&mut bytes, b"whole").unwrap();
        for cut in 0..bytes.len() {
            assert_eq!(receive(&mut &bytes[..cut]), None);
        }
        assert_eq!(receive(&mut &bytes[..]).unwrap(), b"whole");
    }
}
