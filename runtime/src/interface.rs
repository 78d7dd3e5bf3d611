//! A network interface of the calling thread's namespace, as the kernel and not sysfs has it.

use socket2::{Domain, Socket, Type};
use std::ffi::CStr;
use std::io;
use std::os::fd::AsRawFd;

/// An interface that sockets can be bound to.
#[derive(Debug)]
pub struct Interface {
    name: String,
    index: u32,
    /// Any socket serves to ask the kernel about its namespace's interfaces.
    asker: Socket,
}

impl Interface {
    /// The interface with exactly this name. The error lists those that there are.
    pub fn find(name: &str) -> io::Result<Interface> {
        let asker = Socket::new(Domain::UNIX, Type::DGRAM, None)?;
        match rustix::net::netdevice::name_to_index(&asker, name) {
            Ok(index) => Ok(Interface { name: name.to_owned(), index, asker }),
            Err(_) => {
                let message = format!("there is no NIC '{name:.64}'; the interfaces are {}", names().join(", "));
                Err(io::Error::new(io::ErrorKind::NotFound, message))
            }
        }
    }

    /// Its name, such as `eth1`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its number, when it was found.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// Whether it is switched on and has a link now.
    pub fn is_running(&self) -> bool {
        let mut request = self.request();
        // SAFETY: the request reads the name, which ends in a zero, and writes the flags, which are then read.
        let flags = unsafe {
            let answered = libc::ioctl(self.asker.as_raw_fd(), libc::SIOCGIFFLAGS as _, &raw mut request) == 0;
            if answered { i32::from(request.ifr_ifru.ifru_flags) } else { 0 }
        };
        // The flag can be a second behind the carrier.
        flags & libc::IFF_RUNNING != 0 || (flags & libc::IFF_UP != 0 && self.has_carrier())
    }

    fn has_carrier(&self) -> bool {
        const ETHTOOL_GLINK: u32 = 0xa;
        let (mut request, mut command_and_answer) = (self.request(), [ETHTOOL_GLINK, 0]);
        request.ifr_ifru.ifru_data = command_and_answer.as_mut_ptr().cast();
        // SAFETY: this command reads the name and the first number, and writes both numbers.
        unsafe { libc::ioctl(self.asker.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) };
        command_and_answer[1] != 0
    }

    fn request(&self) -> libc::ifreq {
        // SAFETY: a name and a union of plain data, for which zeros are valid.
        let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
        let room = &mut request.ifr_name[..libc::IFNAMSIZ - 1];
        room.iter_mut().zip(self.name.bytes()).for_each(|(slot, byte)| *slot = byte as libc::c_char);
        request
    }
}

fn names() -> Vec<String> {
    let mut names = Vec::new();
    // SAFETY: a list that is not null ends with an entry of index zero, and the names before it are C strings.
    unsafe {
        let list = libc::if_nameindex();
        if !list.is_null() {
            while let Some(entry) = list.add(names.len()).as_ref().filter(|entry| entry.if_index != 0) {
                names.push(CStr::from_ptr(entry.if_name).to_string_lossy().into_owned());
            }
            libc::if_freenameindex(list);
        }
    }
    names
}
