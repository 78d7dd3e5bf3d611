//! A client's and a server's network namespace, joined by two data links and a control link.
//!
//! Each belongs to a thread and to what that thread starts, so nothing outlives a test. The routes prefer the control
//! link, so only a socket that is bound takes a data link. `/sys` goes on showing the host's interfaces.

use crate::support::bucket::{Bucket, Script, Turn};
use crate::support::scripted::Scripted;
use objring::Driver;
use std::process::Command;
use std::sync::mpsc;

pub const CONTROL: &str = "ctrl0";
pub const DATA: [&str; 2] = ["data1", "data2"];
pub const BOTH: &str = "data1,data2";
pub const SERVER: &str = "10.9.9.9";

/// As `on_both_drivers`, for an `async fn name(Network)`.
macro_rules! in_a_network {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            #[ignore = "needs root, iproute2 and two CPUs"]
            fn uring() {
                $crate::support::run(super::$name($crate::network::Network::enter(objring::Driver::Uring)));
            }

            #[test]
            #[ignore = "needs root, iproute2 and two CPUs"]
            fn epoll() {
                $crate::support::run(super::$name($crate::network::Network::enter(objring::Driver::Epoll)));
            }
        }
    )*};
}
pub(crate) use in_a_network;

pub struct Network {
    pub driver: Driver,
    server_side: mpsc::Sender<Box<dyn FnOnce() + Send>>,
}

impl Network {
    /// Moves the calling thread into the client's namespace.
    pub fn enter(driver: Driver) -> Network {
        new_network_namespace();
        let (server_side, jobs) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        std::thread::spawn(move || {
            new_network_namespace();
            jobs.into_iter().for_each(|job| job());
        });
        let network = Network { driver, server_side };
        let server = network.on_the_server(|| rustix::thread::gettid().as_raw_nonzero());
        network.at_the_server(&format!("ip address add {SERVER}/32 dev lo"));
        for (subnet, link) in [CONTROL, DATA[0], DATA[1]].into_iter().enumerate() {
            run(&format!("ip link add name {link} type veth peer name {link} netns {server}"));
            let set_up =
                |host| [format!("ip address add 10.9.{subnet}.{host}/24 dev {link}"), format!("ip link set {link} up")];
            set_up(1).iter().for_each(|command| network.at_the_server(command));
            set_up(2).iter().for_each(|command| run(command));
            run(&format!("ip route add {SERVER} via 10.9.{subnet}.1 dev {link} metric {subnet}"));
        }
        for name in DATA {
            let interface = objring_runtime::Interface::find(name).unwrap();
            let mut looks = (0..1000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
            assert!(looks.any(|_| interface.is_running()), "{name} has no link");
        }
        network
    }

    fn on_the_server<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let (done, result) = mpsc::channel();
        self.server_side.send(Box::new(move || drop(done.send(work())))).unwrap();
        result.recv().unwrap()
    }

    /// Runs a command in the server's namespace, where each link has the same name.
    pub fn at_the_server(&self, command: &str) {
        let command = command.to_owned();
        self.on_the_server(move || run(&command));
    }

    /// Limits a link in both directions.
    pub fn shape(&self, link: &str, megabits: u32) {
        let command = format!("tc qdisc replace dev {link} root tbf rate {megabits}mbit burst 32k latency 100ms");
        self.at_the_server(&command);
        run(&command);
    }

    pub fn bucket(&self) -> Bucket {
        self.bucket_on(|address, script| Scripted::start_on(address, |socket| Box::new(socket), script))
    }

    pub fn scripted(&self, script: impl Fn(&mut Turn) -> std::io::Result<()> + Send + Sync + 'static) -> Bucket {
        let start = |script| Scripted::start_on(&format!("{SERVER}:0"), |socket| Box::new(socket), script);
        let driver = self.driver;
        self.on_the_server(move || Bucket::served_by(start, driver, Default::default(), script))
    }

    /// `start` gets the address to listen on.
    pub fn bucket_on(&self, start: impl FnOnce(&str, Script) -> Scripted + Send + 'static) -> Bucket {
        let driver = self.driver;
        let start = move |script| start(&format!("{SERVER}:0"), script);
        self.on_the_server(move || Bucket::served_by(start, driver, Default::default(), |turn| turn.serve()))
    }
}

fn new_network_namespace() {
    // SAFETY: it takes no pointer, and the descriptor table stays shared.
    assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0, "{}", std::io::Error::last_os_error());
    run("ip link set lo up");
    for scope in ["all", "default"] {
        std::fs::write(format!("/proc/sys/net/ipv4/conf/{scope}/rp_filter"), "0").unwrap();
    }
}

/// Runs a command in this thread's namespaces. It is split at spaces.
pub fn run(command: &str) {
    let mut words = command.split(' ');
    let output = Command::new(words.next().unwrap()).args(words).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
}

/// The bytes that one of the client's interfaces has received and sent, by its own counters.
pub fn counters(link: &str) -> (usize, usize) {
    let table = std::fs::read_to_string("/proc/thread-self/net/dev").unwrap();
    let line = table.lines().find_map(|line| line.trim_start().strip_prefix(link)?.strip_prefix(':')).unwrap();
    let column = |index| line.split_whitespace().nth(index).unwrap().parse().unwrap();
    (column(0), column(8))
}
