//! Taking over an interface, and saying what is missing if that fails.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter, thread};

use aya::programs::XdpMode::{Driver, Skb};

use super::XdpMode;
use super::interface::Interface;
use super::kernel::{QUEUE_BYTES, Queue};
use super::queues::{Attachment, XdpQueues};
use super::next_hops::NextHops;
use super::program::Program;
use crate::server::Settings;

/// This build has AF_XDP. Whether the machine has is found only by attaching.
pub(crate) fn check_support() -> io::Result<()> {
    Ok(())
}

/// Starts to take the datagrams for `bound` from the interface. Each worker gets its share of the queues.
pub(crate) fn attach(
    name: &str,
    bound: SocketAddr,
    settings: &Settings,
) -> io::Result<(XdpMode, Vec<XdpQueues>)> {
    let interface = Interface::find(name, bound.ip())?;
    let taken = take_over(&interface, bound.port(), settings.xdp_generic);
    let (program, mode, queues) = taken.map_err(|error| explain(error, &interface))?;

    let mut shares: Vec<_> = (0..settings.workers).map(|_| Vec::new()).collect();
    for (index, queue) in queues.into_iter().enumerate() {
        shares[index % settings.workers].push(queue);
    }
    let attachment = Arc::new(Attachment {
        interface,
        bound,
        next_hops: NextHops::new(settings.config.neon.max_peers as usize).into(),
        _program: program,
    });
    // Each counts IPv4 ids from its own place, so that two do not give one peer the same.
    let first_ids = (0..=u16::MAX).step_by((1 << 16) / settings.workers);
    let shared_out = shares.into_iter().zip(first_ids);
    let shared_out = shared_out.map(|(queues, id)| XdpQueues::new(attachment.clone(), queues, id));
    Ok((mode, shared_out.collect()))
}

fn take_over(
    interface: &Interface,
    port: u16,
    generic: bool,
) -> io::Result<(Program, XdpMode, Vec<Queue>)> {
    let mut program = Program::load(interface, port)?;
    let is_native = !generic && program.attach(interface, Driver).is_ok();
    if !is_native {
        program.attach(interface, Skb)?;
    }
    let mut queues = Vec::new();
    for index in 0..interface.queues {
        let queue = bind_when_free(interface, index, is_native)?;
        program.redirect(index, &queue.socket)?;
        queues.push(queue);
    }
    let mode = match is_native {
        true if queues.iter().all(|queue| queue.is_zero_copy) => XdpMode::ZeroCopy,
        true => XdpMode::Native,
        false => XdpMode::Generic,
    };
    Ok((program, mode, queues))
}

/// The kernel frees the queues of a server that has ended a moment later.
fn bind_when_free(interface: &Interface, index: u32, is_native: bool) -> io::Result<Queue> {
    let bind = || Queue::bind(interface.index, index, is_native);
    for _ in 0..100 {
        match bind() {
            Err(error) if system_code(&error) == Some(libc::EBUSY) => {}
            outcome => return outcome,
        }
        thread::sleep(Duration::from_millis(20));
    }
    bind()
}

fn explain(error: io::Error, interface: &Interface) -> io::Error {
    let Some(code) = system_code(&error) else {
        return error;
    };
    let need = match code {
        libc::EPERM | libc::EACCES => {
            "it needs root, or CAP_BPF, CAP_PERFMON, CAP_NET_ADMIN, CAP_NET_RAW and CAP_IPC_LOCK"
                .into()
        }
        libc::ENOBUFS | libc::ENOMEM => format!(
            "it must lock {} MiB of memory: grant CAP_IPC_LOCK, or raise `ulimit -l`",
            (QUEUE_BYTES >> 20) * interface.queues as usize
        ),
        libc::EBUSY | libc::EEXIST => "another XDP program or socket has the interface".into(),
        libc::EAFNOSUPPORT | libc::ENOSYS | libc::EINVAL | libc::EOPNOTSUPP => {
            "it needs Linux 5.9 or later, with CONFIG_BPF_SYSCALL and CONFIG_XDP_SOCKETS".into()
        }
        _ => return error,
    };
    let cause = io::Error::from_raw_os_error(code);
    io::Error::new(cause.kind(), format!("{need} ({cause})"))
}

/// The kernel's answer, however deep the libraries have wrapped it.
fn system_code(error: &io::Error) -> Option<i32> {
    let outermost = error.get_ref().map_or(error as &dyn Error, |inner| inner);
    let mut causes = iter::successors(Some(outermost), |&cause| cause.source());
    causes.find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error())
}
