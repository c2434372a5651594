//! Requests and replies over pipes. A message hands over the turn to use the shared memory, and the
//! system calls that carry it order the two sides' reads and writes. An ordinary step is an empty
//! message each way. Nobody spins, so a waiting worker leaves its core to the learner.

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

#[derive(Debug, PartialEq, Eq)]
enum Status {
    Idle,
    Busy,
    Replied(Vec<u8>),
    Gone,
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
    /// have been read, in which case an empty one is sure to fit, and is spared the thread.
    fn send(&self, message: &[u8], is_drained: bool) -> bool {
        if is_drained && message.is_empty() {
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
    changes: Receiver<(usize, Status)>,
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
                    let _ = report.send((worker, Status::Replied(reply)));
                }
                drop(reply_pipe);
                let _ = report.send((worker, Status::Gone));
            };
            let name = format!("rlgym-sb3-reply-{worker}");
            thread::Builder::new().name(name).spawn(listen)?;
            let name = format!("rlgym-sb3-request-{worker}");
            requests.push(Outbox::new(request_pipe, name)?);
        }
        Ok(Self {
            statuses: requests.iter().map(|_| Status::Idle).collect(),
            requests,
            changes,
        })
    }

    /// Sends each worker its request, if it has one, and forgets all earlier replies.
    pub fn send(&mut self, requests: &[Option<&[u8]>]) {
        let workers = self.requests.iter().zip(&mut self.statuses);
        for ((outbox, status), request) in workers.zip(requests) {
            if *status != Status::Gone {
                let is_busy = *status == Status::Busy;
                *status = match request.map(|request| outbox.send(request, !is_busy)) {
                    None if !is_busy => Status::Idle,
                    None | Some(true) => Status::Busy,
                    Some(false) => Status::Gone,
                };
            }
        }
    }

    /// Waits until no worker is busy, or for `limit`. Returns whether none is.
    pub fn wait(&mut self, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        while self.statuses.contains(&Status::Busy) {
            let left = deadline.saturating_duration_since(Instant::now());
            match self.changes.recv_timeout(left) {
                Ok((worker, status)) => self.statuses[worker] = status,
                Err(_) => return false,
            }
        }
        true
    }

    pub fn busy(&self) -> Vec<usize> {
        self.workers_that_are(&Status::Busy)
    }

    pub fn gone(&self) -> Vec<usize> {
        self.workers_that_are(&Status::Gone)
    }

    /// Each worker's reply to the last request, if it has made one.
    pub fn replies(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.statuses.iter().map(|status| match status {
            Status::Replied(reply) => Some(reply.as_slice()),
            _ => None,
        })
    }

    fn workers_that_are(&self, status: &Status) -> Vec<usize> {
        let workers = 0..self.statuses.len();
        workers.filter(|&w| self.statuses[w] == *status).collect()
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
            assert!(board.wait(PATIENCE));
            assert!(board.replies().eq(requests));
        }
    }

    #[test]
    fn a_silent_worker_stays_busy_and_a_closed_one_is_gone() {
        let (mut board, mut workers) = connect(2);
        board.send(&[Some(&[]), Some(&[])]);
        assert!(!board.wait(Duration::from_millis(20)));
        assert_eq!(board.busy(), [0, 1]);

        workers.pop();
        send(&mut workers[0].1, b"late").unwrap();
        assert!(board.wait(PATIENCE));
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
        assert!(!board.wait(Duration::from_millis(20)));
        for message in messages {
            assert_eq!(receive(&mut workers[0].0), Some(message));
        }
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
