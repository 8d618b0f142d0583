//! Joining the job. It is a future, so that ranks that share a thread can do it in turns.
//!
//! The first fence lets each node's lowest rank hand out the node's shared memory. The second
//! publishes the cards. A third is needed only if a one-node job cannot all use shared memory,
//! and so opens the transports that it had spared.

use std::cell::RefCell;
use std::collections::HashSet;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use mortise_abi::Peer;
use mortise_abi::btl::Abilities;
use mortise_link::env;
use mortise_plugin::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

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
    opened.map_or_else(|_| engine.join(), |()| engine.use_transports(false))
}

/// Joins the job. It waits until every rank does the same.
pub(super) fn join(engine: &Rc<Engine>) -> Result<()> {
    Boot::new(engine).run()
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
            wanted.extend(socket.iter().map(|socket| PollFd::new(socket, PollFlags::IN)));
            let _interrupted = poll(&mut wanted, Some(&RETRY));
        }
    }

    pub async fn join(&self) -> Result<()> {
        let (engine, process) = (self.engine, self.process());
        let Opened { opener, has_joined, .. } = engine.opened();
        if process.node.get().is_none() {
            let node = self.attach_node_memory().await?;
            process.node.get_or_init(|| node);
        }
        let one_node = process.locals.len() == process.size();
        let enough: &[_] = match process.size() {
            1 => &[Abilities::SELF],
            _ => &[Abilities::SELF, Abilities::NODE],
        };
        // A btl may complain of what a rank's death has caused. The fence shows that all are alive.
        process.held_warnings.replace(Some(Vec::new()));
        let opened = opener.borrow_mut().open(engine, one_node.then_some(enough));
        let complaints = process.held_warnings.take().unwrap_or_default();
        let complain = || complaints.iter().for_each(|warning| process.warn(warning));
        opened.inspect_err(|_| complain())?;
        let sharing = process.node().ok().map(|node| &node.file.header().sharing);
        if let Some(count) = sharing.filter(|_| opener.borrow().shares_memory()) {
            count.fetch_add(1, Relaxed);
        }
        let colls = engine.opened().colls();
        let mut card = opener.borrow().card();
        if process.me() == Peer(0) {
            card.add("colls", colls.as_str());
        }
        self.publish("card", card).await?;
        complain();
        self.check_agreement(&colls)?;

        let all_share = sharing.is_some_and(|n| n.load(Relaxed) as usize == process.locals.len());
        if one_node && !all_share && process.size() > 1 {
            opener.borrow_mut().open(engine, None)?;
            let card = opener.borrow().card();
            self.publish("more", card).await?;
        }
        has_joined.set(true);
        engine.use_transports(all_share)
    }

    /// The outer error is the launcher's. The inner one only costs this rank its shared memory.
    async fn attach_node_memory(&self) -> Result<Result<Node>> {
        let process = self.process();
        let (locals, me) = (&process.locals, process.me());
        let socket = match locals.len() {
            1 => Ok(None),
            _ => NodeSocket::bind().map(|socket| Some(Rc::new(socket))),
        };
        self.socket.replace(socket.clone().unwrap_or_default());
        let node = |file| Ok(Node::new(file, socket.clone()?, locals, me));
        let own = (me == locals[0]).then(|| node(Rc::new(NodeFile::create(locals.len())?)));
        if process.job.nodes.iter().collect::<HashSet<_>>().len() < process.size() {
            if let Some(own) = &own {
                let address = own.as_ref().ok().and_then(|node| node.socket.as_ref());
                let address = address.map_or(0, |socket| socket.address().0);
                let token: Token = random()?;
                process.pmi.put("node", &[&address.to_le_bytes()[..], &token].concat())?;
                let file = own.as_ref().ok().map(|node| node.file.clone());
                self.file_server.replace(file.map(|file| FileServer {
                    file,
                    token,
                    waiting: Vec::new(),
                }));
            }
            self.fence().await?;
        }
        if let Some(own) = own {
            return Ok(own);
        }
        let offer = process.pmi.get(locals[0].0, "node")?;
        Ok(self.fetch_file(&offer).await.and_then(node))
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
            asked = asked || socket.send(leader, token, None)?;
            socket
                .receive(token)
                .map_or(Poll::Pending, |letter| Poll::Ready(Ok::<_, Error>(letter)))
        });
        let file = letter.await?.file.ok_or_else(|| {
            Error::other("cannot receive shared memory").because("too many files are open")
        })?;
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
        waiting
            .retain(|rank| matches!(socket.send(*rank, token, Some(file.descriptor())), Ok(false)));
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

    async fn publish(&self, key: &'static str, mut card: Card) -> Result<()> {
        let process = self.process();
        if process.me() == Peer(0) {
            for (name, value) in process.mca.agreed() {
                card.add(format!("set/{name}"), value);
            }
            if std::env::var_os(env::JOB_SECRET).is_none() {
                card.add("secret", random::<32>()?);
            }
        }
        process.pmi.put(key, &card.encode())?;
        self.fence().await?;
        process.use_cards(key);
        Ok(())
    }

    /// Ranks that would choose different components could only hang.
    fn check_agreement(&self, colls: &str) -> Result<()> {
        let process = self.process();
        if process.me() == Peer(0) {
            return Ok(());
        }
        let card = process.card(Peer(0))?;
        let first = card
            .below("set/")
            .map(|(name, value)| (name.into(), String::from_utf8_lossy(value).into()));
        agreement::compare(first.collect(), (process.me().0, process.mca.agreed()))?;
        let first = String::from_utf8_lossy(card.get("colls").unwrap_or_default());
        agreement::compare_colls(&first, (process.me().0, colls))
    }
}
