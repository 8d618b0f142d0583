//! btl/tcp: connecting, strangers, and endings.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use mortise_abi::btl::Client;
use mortise_plugin::Result;

use super::contract::contract;
use super::rig::{Rig, Settings, done, pattern, peer, whole};

/// A card is an identity, a name for the machine, and addresses.
const ADDRESSES: usize = 32;

fn open_with(size: usize, more: Settings<'_>) -> Result<Rig> {
    Rig::open(size, &[&[("btl", "tcp"), ("btl_tcp_if_include", "127.0.0.0/8")], more].concat())
}

fn open(size: usize) -> Rig {
    open_with(size, &[]).unwrap()
}

fn open_ipv6(size: usize) -> Option<Rig> {
    if TcpListener::bind("[::1]:0").is_err() {
        mortise_tests::skip("IPv6 on loopback");
        return None;
    }
    Some(open_with(size, &[("btl_tcp_if_include", "lo"), ("btl_tcp_disable_family", "4")]).unwrap())
}

contract!(ipv4, |size| Some(open(size)));
contract!(ipv6, open_ipv6);
contract!(small_socket_buffers, |size| {
    Some(open_with(size, &[("btl_tcp_sndbuf", "64k"), ("btl_tcp_rcvbuf", "256k")]).unwrap())
});

fn address_of(rig: &Rig, rank: usize) -> SocketAddr {
    let card = &rig.directory.borrow().cards[rank];
    (Ipv4Addr::LOCALHOST, u16::from_le_bytes(*card.last_chunk().unwrap())).into()
}

fn put_address_first(rig: &Rig, rank: usize, listener: &TcpListener) {
    let [low, high] = listener.local_addr().unwrap().port().to_le_bytes();
    rig.directory.borrow_mut().cards[rank]
        .splice(ADDRESSES..ADDRESSES, [4, 127, 0, 0, 1, 8, 0, 0, low, high]);
}

fn is_dropped(mut stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    loop {
        match stream.read(&mut [0; 64]) {
            Ok(1..) => {}
            Ok(0) => return true,
            Err(error) => return error.kind() != ErrorKind::WouldBlock,
        }
    }
}

#[test]
fn calls_that_cross_leave_one_connection_whatever_the_order_of_steps() {
    for schedule in 0..256 {
        let (mut rig, mut sent) = (open(2), [0; 2]);
        for step in 0..8 {
            let rank = schedule >> step & 1;
            let btl = rig.btl(rank, 1 - rank);
            sent[1 - rank] +=
                usize::from(btl.send_bytes(peer(1 - rank), Client::PML, &[]).unwrap());
            rig.poll(rank).unwrap();
        }
        rig.until(|rig| (0..2).all(|rank| rig.ranks[rank].frames.len() == sent[rank]));
        rig.ranks.iter_mut().for_each(|rank| rank.frames.clear());
        rig.deliver(0, 1, b"there");
        rig.deliver(1, 0, b"back");
        assert!((0..2).all(|rank| rig.counter(rank, "connections") == 1), "{schedule:08b}");
    }
}

#[test]
fn a_burst_arrives_without_another_call_of_its_sender() {
    let mut rig = open(2);
    rig.deliver(0, 1, b"hello");
    for index in 0..100 {
        assert!(rig.btl(0, 1).send_bytes(peer(1), Client::PML, &[index]).unwrap());
    }
    rig.run(&[1], |rig| rig.ranks[1].frames.len() == 100).unwrap();
}

#[test]
fn strangers_are_dropped_and_do_no_harm() {
    let mut rig = open_with(2, &[("btl_tcp_handshake_timeout", "200ms")]).unwrap();
    let identities = [1, 0].map(|rank| rig.directory.borrow().cards[rank][..16].to_vec()).concat();
    let hello = [&b"MORTTCP2"[..], &identities, &[0; 24]].concat();
    let frame = [1, 0, 1, 0, 0, 0, 0, 0, b'x'];
    let messages = [
        Vec::new(),
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        vec![0xff; 4096],
        pattern(1, 500),
        hello.clone(),
        [&hello[..], &[0; 32], &frame].concat(),
    ];
    let strangers = messages.map(|message| {
        let mut stream = TcpStream::connect(address_of(&rig, 1)).unwrap();
        stream.write_all(&message).map(|()| stream).unwrap()
    });
    rig.until(|_| strangers.iter().all(is_dropped));
    assert_eq!(rig.counter(1, "connections"), 0);
    rig.deliver(0, 1, b"real");
}

#[test]
fn a_crowd_of_silent_strangers_is_bounded() {
    let mut rig = open_with(2, &[("btl_tcp_handshake_timeout", "1000s")]).unwrap();
    let crowd: Vec<_> =
        (0..100).map(|_| TcpStream::connect(address_of(&rig, 1)).unwrap()).collect();
    rig.deliver(0, 1, b"real");
    assert!(crowd[..30].iter().all(is_dropped));
}

#[test]
fn a_slow_caller_outlasts_the_timeout_and_a_crowd() {
    let mut rig = open_with(2, &[("btl_tcp_handshake_timeout", "50ms")]).unwrap();
    let btl = rig.btl(0, 1);
    let mut calls = 0;
    while !btl.send_bytes(peer(1), Client::PML, b"late").unwrap() {
        calls += 1;
        assert!(calls <= 3, "the handshake starts again and again");
        // They come after rank 0's connection, so they are dropped no sooner.
        let crowd: Vec<_> =
            (0..100).map(|_| TcpStream::connect(address_of(&rig, 1)).unwrap()).collect();
        rig.run(&[1], |_| crowd.iter().all(is_dropped)).unwrap();
        rig.poll(0).unwrap();
    }
    rig.until(|rig| rig.ranks[1].frames.len() == 1);
}

#[test]
fn a_slow_listener_keeps_its_caller() {
    let mut rig = open_with(2, &[("btl_tcp_handshake_timeout", "1ms")]).unwrap();
    let btl = rig.btl(0, 1);
    let mut calls = 0;
    while !btl.send_bytes(peer(1), Client::PML, b"late").unwrap() {
        calls += 1;
        assert!(calls <= 4, "the handshake starts again and again");
        rig.poll(1).unwrap();
        std::thread::sleep(Duration::from_millis(20));
        rig.poll(1).unwrap();
        rig.poll(0).unwrap();
    }
    rig.until(|rig| rig.ranks[1].frames.len() == 1);
}

/// The only address hangs up, as a listener does on a caller that was silent.
#[test]
fn a_caller_that_was_dropped_calls_again() {
    let mut rig = open_with(2, &[("btl_tcp_handshake_timeout", "1ms")]).unwrap();
    let impatient = TcpListener::bind("127.0.0.1:0").unwrap();
    rig.directory.borrow_mut().cards[1].truncate(ADDRESSES);
    put_address_first(&rig, 1, &impatient);
    impatient.set_nonblocking(true).unwrap();
    assert!(!rig.btl(0, 1).send_bytes(peer(1), Client::PML, &[]).unwrap());
    for _ in 0..8 {
        let call = loop {
            rig.poll(0).unwrap();
            if let Ok(call) = impatient.accept() {
                break call;
            }
        };
        std::thread::sleep(Duration::from_millis(2));
        drop(call);
    }
}

#[test]
fn addresses_that_refuse_or_lead_elsewhere_are_passed_over() {
    let mut rig = open(2);
    let impostor = TcpListener::bind("127.0.0.1:0").unwrap();
    put_address_first(&rig, 1, &impostor);
    put_address_first(&rig, 1, &TcpListener::bind("127.0.0.1:0").unwrap());
    let impostor = std::thread::spawn(move || {
        let (mut stream, mut heard) = (impostor.accept().unwrap().0, Vec::new());
        stream.write_all(&[7; 48]).unwrap();
        stream.read_to_end(&mut heard).unwrap()
    });
    rig.deliver(0, 1, b"found");
    assert_eq!(impostor.join().unwrap(), 64, "it gets the hello, and no proof");
}

#[test]
fn another_secret_gets_no_connection() {
    let mut rig = open(2);
    rig.directory.borrow_mut().secrets[0] = "guess";
    let btl = rig.btl(0, 1);
    let error = rig.try_until(|_| btl.send_bytes(peer(1), Client::PML, &[]).unwrap()).unwrap_err();
    assert_eq!(error.message(), "btl/tcp cannot connect to rank 1");
    assert!(error.summary().contains("does not know the job's secret"), "{error}");
}

#[test]
fn a_peer_that_has_finalised_loses_no_data_and_is_no_error() {
    let mut rig = open(3);
    rig.deliver(0, 1, b"hello");
    rig.deliver(2, 1, b"hello");
    for index in 0..5 {
        assert!(rig.btl(0, 1).send_bytes(peer(1), Client::PML, &pattern(index, 4000)).unwrap());
    }
    rig.run(&[0], |rig| rig.btl(0, 1).is_flushed()).unwrap();
    // Unread, it turns the close into a reset.
    assert!(rig.btl(1, 0).send_bytes(peer(0), Client::PML, b"credit").unwrap());
    rig.ranks[0].btl = None;
    rig.until(|rig| rig.ranks[1].frames.len() == 5);
    let btl = rig.btl(1, 0);
    while rig.poll(1).unwrap() || rig.poll(1).unwrap() {}
    rig.retry(|| btl.send_bytes(peer(0), Client::PML, b"credit"));

    // Errors come in order, so the first is not about rank 0 only if there was none.
    let mut memory = [0; 8];
    // SAFETY: the memory outlives the connection.
    let posted = unsafe { rig.btl(1, 2).receive_bulk(peer(2), 0, &whole(&mut memory), done(0)) };
    assert!(posted.unwrap());
    rig.ranks[2].btl = None;
    assert_eq!(
        rig.try_until(|_| false).unwrap_err().message(),
        "lost the TCP connection to rank 2"
    );
}

#[test]
fn ports_come_from_the_range() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let range = |count| {
        open_with(
            2,
            &[("btl_tcp_port_min_v4", &port.to_string()), ("btl_tcp_port_range_v4", count)],
        )
    };
    let error = range("1").err().unwrap();
    assert!(
        error.summary().ends_with(&format!("ports {port} to {port} are all in use")),
        "{error}"
    );
    let mut rig = range("50").unwrap();
    assert!((0..2).all(|rank| (1..50).contains(&(address_of(&rig, rank).port() - port))));
    rig.deliver(0, 1, b"hello");
}

#[test]
fn bad_settings_are_named() {
    for (setting, message) in [
        (("btl_tcp_if_exclude", "lo"), "btl_tcp_if_include and btl_tcp_if_exclude are both set"),
        (("btl_tcp_if_include", "absent0"), "btl_tcp_if_include = absent0 leaves no interface"),
        (("btl_tcp_if_include", "10.1/16"), "`10.1/16` in btl_tcp_if_include is not valid"),
        (("btl_tcp_disable_family", "5"), "btl_tcp_disable_family is 5"),
    ] {
        let error = open_with(1, &[setting]).err().unwrap();
        assert_eq!((error.message(), error.is_declined()), (message, false));
    }
}
