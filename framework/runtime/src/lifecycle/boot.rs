//! Joining the job. It is a future, so that ranks that share a thread can do it in turns.
//!
//! The first fence lets each node's lowest rank hand out the node's shared memory. The second
//! publishes the cards. A third is needed only if a one-node job cannot all use shared memory,
//! and so opens the transports that it had spared; and another if the pml has a network of its own.
//! A rank that has met a [`subgroup`] goes through the same fences, with the shared memory that it has.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use mortise_abi::Peer;
use mortise_abi::btl::Abilities;
use mortise_plugin::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::subgroup;
use crate::operations::agreement;
use crate::process::Process;
use crate::process::card::Card;
use crate::process::node::{Address, Node, NodeFile, NodeSocket, Token};
use crate::process::sys::{pmi_descriptor, random};
use crate::progress::engine::{Engine, Opened};

/// Lets this process send to itself, without waiting for any other if that can be done.
pub(super) fn open_alone(engine: &Rc<Engine>) -> Result<()> {
    let opened = engine.opened().opener.borrow_mut().open(engine, Some(&[Abilities::SELF]));
    // A btl that the user has ranked higher may need the node's shared memory.
    opened.map_or_else(|_| engine.join(), |()| engine.use_transports())
}

/// Waits until `peers` can be reached; with `None`, until every rank has joined the job.
pub(super) fn join(engine: &Rc<Engine>, peers: Option<&[Peer]>) -> Result<()> {
    match peers {
        Some(peers) => subgroup::await_cards(engine, peers),
        None if engine.process.is_early.get() => {
            engine.poll_until(|| Ok(engine.opened().has_joined.get()))
        }
        None => Boot::new(engine).run(),
    }
}

/// What the btls must be able to do at first; `None` if all are to be opened.
pub(super) fn needed_abilities(process: &Process) -> Option<&'static [Abilities]> {
    match process.size() {
        1 => Some(&[Abilities::SELF]),
        _ => process.is_on_one_node().then_some(&[Abilities::SELF, Abilities::NODE]),
    }
}

/// This rank's card for the others of its job.
pub(super) fn card(engine: &Engine) -> Result<Card> {
    let mut card = engine.card()?;
    if engine.process.speaks_for_itself() {
        card.add("colls", engine.opened().colls());
        for (name, value) in engine.process.mca.agreed() {
            card.add(format!("set/{name}"), value);
        }
    }
    Ok(card)
}

/// One rank's way into the job.
pub(crate) struct Boot<'a> {
    engine: &'a Rc<Engine>,
    /// Serves the node's other ranks while this one waits in a fence.
    file_server: RefCell<Option<FileServer>>,
    socket: RefCell<Option<Rc<NodeSocket>>>,
}

struct FileServer {
    file: Rc<NodeFile>,
    token: Token,
    waiting: Vec<Address>,
}

impl<'a> Boot<'a> {
    pub fn new(engine: &'a Rc<Engine>) -> Self {
        Self { engine, file_server: RefCell::default(), socket: RefCell::default() }
    }

    fn process(&self) -> &'a Process {
        &self.engine.process
    }

    /// Joins the job, sleeping while it waits for the other ranks.
    fn run(&self) -> Result<()> {
        /// A full socket gives no sign when it has room again.
        const RETRY: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
        let mut joining = pin!(self.join());
        loop {
            if let Poll::Ready(end) = joining.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return end;
            }
            let socket = self.socket.borrow().clone();
            let launcher = pmi_descriptor(&self.process().pmi);
            let mut wanted: Vec<_> =
                launcher.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
            let sockets = [socket.as_deref(), self.process().node().ok().and_then(Node::socket)];
            wanted.extend(sockets.iter().flatten().map(|it| PollFd::new(it, PollFlags::IN)));
            let _interrupted = poll(&mut wanted, Some(&RETRY));
        }
    }

    pub async fn join(&self) -> Result<()> {
        let (engine, process) = (self.engine, self.process());
        let Opened { opener, has_joined, .. } = engine.opened();
        if process.node.get().is_none() {
            let node = self.attach_node_memory().await?;
            process.node.get_or_init(|| node);
        } else if process.is_early.get() {
            self.offer_node_memory(None).await?;
        }
        // A btl may complain of what a rank's death has caused. The fence shows that all are alive.
        process.held_warnings.replace(Some(Vec::new()));
        let opened = opener.borrow_mut().open(engine, needed_abilities(process));
        let complaints = process.held_warnings.take().unwrap_or_default();
        let complain = || complaints.iter().for_each(|warning| process.warn(warning));
        opened.inspect_err(|_| complain())?;
        process.node().ok().inspect(|node| node.enlist(opener.borrow().shares_memory()));
        self.publish("card").await?;
        complain();
        agreement::compare_with_card(engine, Peer(0))?;
        self.agree_on_pml().await?;

        let all_share = self.meet_locals().await?;
        if process.is_on_one_node() && !all_share && process.size() > 1 {
            if !process.all_share_loopback(&process.locals)? {
                opener.borrow_mut().serve_other_machines()?;
            }
            opener.borrow_mut().open(engine, None)?;
            self.publish("more").await?;
        }
        self.socket.take();
        has_joined.set(true);
        engine.use_transports()
    }

    /// All take the pml of rank 0. If that needs a network which some rank lacks, all take that rank's.
    async fn agree_on_pml(&self) -> Result<()> {
        let (process, mut leader) = (self.process(), Peer(0));
        if process.size() == 1 {
            return Ok(());
        }
        let first = agreement::pml_of(process, leader)?;
        if process.card(leader)?.get(&format!("pml/{first}")).is_some() {
            if process.me() == leader {
                let mut odd = 1..process.size() as u32;
                let differs = |rank| agreement::pml_of(process, Peer(rank)).map(|it| it != first);
                let odd =
                    odd.find_map(|rank| differs(rank).map(|is| is.then_some(rank)).transpose());
                process.pmi.put("pml", &odd.transpose()?.unwrap_or(0).to_le_bytes())?;
            }
            self.fence().await?;
            leader.0 =
                process.pmi.get(0, "pml")?.first_chunk().copied().map_or(0, u32::from_le_bytes);
        }
        agreement::adopt_pml_of(self.engine, leader)
    }

    /// Meets the node's ranks that have another file. Says whether all use plain shared memory.
    async fn meet_locals(&self) -> Result<bool> {
        let process = self.process();
        let Ok(node) = process.node() else { return Ok(false) };
        if node.check_common(process.locals.len()) {
            return Ok(node.shares_memory.get());
        }
        let others = process.begin_meetings(process.locals.iter().copied())?;
        poll_fn(|_| {
            if node.has_met(&others)? { Poll::Ready(Ok::<_, Error>(())) } else { Poll::Pending }
        })
        .await?;
        process.all_share_memory(&process.locals)
    }

    /// The outer error is the launcher's. The inner one only costs this rank its shared memory.
    async fn attach_node_memory(&self) -> Result<Result<Node>> {
        let process = self.process();
        let (locals, me) = (&process.locals, process.me());
        let is_alone = locals.len() == 1;
        if !is_alone {
            self.socket.replace(NodeSocket::bind().ok().map(Rc::new));
        }
        let node = |file| {
            let node = Node::new(file, locals, me);
            if is_alone { Ok(node) } else { node.listen().map(|()| node) }
        };
        let own = (me == locals[0]).then(|| node(Rc::new(NodeFile::create(locals.len())?)));
        let file = own.as_ref().and_then(|own| own.as_ref().ok()).map(|node| node.file.clone());
        self.offer_node_memory(file).await?;
        if let Some(own) = own {
            return Ok(own);
        }
        let offer = process.pmi.get(locals[0].0, "node")?;
        Ok(match self.fetch_file(&offer).await {
            Ok(file) => node(file),
            Err(_) => Node::apart(me),
        })
    }

    /// The first fence, before which each node's lowest rank says where to get its `file`.
    async fn offer_node_memory(&self, file: Option<Rc<NodeFile>>) -> Result<()> {
        let process = self.process();
        if process.job_wide.node_count == process.size() {
            return Ok(());
        }
        if process.me() == process.locals[0] {
            let socket = self.socket.borrow().clone().filter(|_| file.is_some());
            let (address, token) = (socket.map_or(0, |socket| socket.address().0), random()?);
            process.pmi.put("node", &[&address.to_le_bytes()[..], &token].concat())?;
            self.file_server.replace(file.map(|file| FileServer {
                file,
                token,
                waiting: Vec::new(),
            }));
        }
        self.fence().await
    }

    /// `offer` is the leader's address, which is zero if it has no file, and its token.
    async fn fetch_file(&self, offer: &[u8]) -> Result<Rc<NodeFile>> {
        let leader = Address(offer.first_chunk().copied().map_or(0, u64::from_le_bytes));
        let socket = self.socket.borrow().clone().filter(|_| leader.0 != 0);
        let (socket, token) = socket
            .zip(offer.last_chunk())
            .ok_or_else(|| Error::other("this node's ranks could not share memory"))?;
        let mut asked = false;
        let letter = poll_fn(|_| {
            asked = asked || socket.send(leader, token, 0, None)?;
            socket
                .receive(token)
                .map_or(Poll::Pending, |letter| Poll::Ready(Ok::<_, Error>(letter)))
        });
        let file = letter.await?.take_file()?;
        NodeFile::open(file, self.process().locals.len()).map(Rc::new)
    }

    fn serve_file(&self) {
        let (Some(socket), Some(FileServer { file, token, waiting })) =
            (&*self.socket.borrow(), &mut *self.file_server.borrow_mut())
        else {
            return;
        };
        waiting.extend(std::iter::from_fn(|| socket.receive(token)).map(|letter| letter.from));
        // A rank that cannot be reached has died, and the launcher is ending the job.
        waiting.retain(|rank| {
            matches!(socket.send(*rank, token, 0, Some(file.descriptor())), Ok(false))
        });
    }

    async fn fence(&self) -> Result<()> {
        let pmi = &self.process().pmi;
        pmi.begin_fence()?;
        poll_fn(|_| {
            self.serve_file();
            if pmi.fence_is_over()? { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
        .await
    }

    async fn publish(&self, key: &'static str) -> Result<()> {
        let process = self.process();
        process.pmi.put(key, &card(self.engine)?.encode())?;
        process.next_card_key.set(Some(key));
        self.fence().await?;
        process.use_cards(key);
        Ok(())
    }
}
