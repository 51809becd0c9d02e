//! The eBPF program. It hands each whole UDP datagram for our address and port to the socket of the
//! queue that it came in on, and all else to the kernel.
//!
//! It is a list of comparisons, so it is assembled here and building needs no eBPF compiler.

use std::io;
use std::net::IpAddr;
use std::os::fd::AsRawFd;

use aya::maps::XskMap;
use aya::programs::links::FdLink;
use aya::programs::{Xdp, XdpMode};
use aya::{Ebpf, EbpfLoader};
use object::write::{Object, Relocation, Symbol, SymbolId, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolKind};

use super::frame::{self, ETHERNET_LEN, IPV4_LEN, IPV6_LEN, UDP, UDP_LEN};
use super::interface::Interface;
use super::kernel::LARGEST_FRAME;

const PROGRAM: &str = "lanternfish";
const SOCKETS: &str = "sockets";

/// The program, loaded. It runs from [`Program::attach`] until it is dropped.
pub(super) struct Program {
    ebpf: Ebpf,
    /// A descriptor, so the kernel detaches the program however the process ends.
    link: Option<FdLink>,
}

impl Program {
    pub fn load(interface: &Interface, port: u16) -> io::Result<Self> {
        let file = object_file(&assemble(interface, port), interface.queues);
        let ebpf = (EbpfLoader::new().btf(None)).load(&file.map_err(io::Error::other)?);
        let ebpf = ebpf.map_err(io::Error::other)?;
        let mut program = Self { ebpf, link: None };
        program.xdp().load().map_err(io::Error::other)?;
        Ok(program)
    }

    pub fn attach(&mut self, interface: &Interface, mode: XdpMode) -> io::Result<()> {
        let xdp = self.xdp();
        let id = xdp.attach_to_if_index(interface.index, mode);
        let link = id.and_then(|id| xdp.take_link(id));
        // On an old kernel the loader attaches in a way that would outlive us.
        let link = FdLink::try_from(link.map_err(io::Error::other)?);
        self.link = Some(link.map_err(|_| io::Error::from_raw_os_error(libc::EOPNOTSUPP))?);
        Ok(())
    }

    /// Until this is called for a queue, its datagrams go to the kernel.
    pub fn redirect(&mut self, queue: u32, socket: &impl AsRawFd) -> io::Result<()> {
        let map = self.ebpf.map_mut(SOCKETS).expect("the file has this map");
        let set = XskMap::try_from(map).and_then(|mut map| map.set(queue, socket.as_raw_fd(), 0));
        set.map_err(io::Error::other)
    }

    fn xdp(&mut self) -> &mut Xdp {
        let program = self.ebpf.program_mut(PROGRAM).map(TryInto::try_into);
        (program.and_then(Result::ok)).expect("the file has this program")
    }
}

/// An operation, its destination and source registers, an offset and a constant (RFC 9669).
#[derive(Clone, Copy)]
struct Instruction(u8, u8, u8, i16, i32);

const LOAD_16: u8 = 0x69;
const LOAD_32: u8 = 0x61;
/// Takes two instructions' room. The loader fills in the map.
const LOAD_MAP: u8 = 0x18;
const SET: u8 = 0xb7;
const COPY: u8 = 0xbf;
const ADD: u8 = 0x07;
const AND: u8 = 0x57;
const SKIP_UNLESS_EQUAL: u8 = 0x55;
const SKIP_IF_ABOVE: u8 = 0x2d;
const SKIP_IF_BELOW: u8 = 0xad;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;

const RESULT: u8 = 0;
const CONTEXT: u8 = 1;
const START: u8 = 6;
const END: u8 = 7;
const SCRATCH: u8 = 8;

const XDP_PASS: i32 = 2;
const BPF_REDIRECT_MAP: i32 = 51;
const BPF_MAP_TYPE_XSKMAP: u32 = 17;

/// Something to be true of a frame.
#[derive(Clone, Copy)]
enum Test {
    AtLeast(usize),
    AtMost(usize),
    /// At this offset, the bits of this mask have this value.
    Bits(usize, [u8; 2], [u8; 2]),
}

fn assemble(interface: &Interface, port: u16) -> Vec<Instruction> {
    const IP: usize = ETHERNET_LEN;
    let ipv4 = [
        Test::AtLeast(IP + IPV4_LEN + UDP_LEN),
        equals(12, frame::IPV4),
        Test::Bits(IP, [0xff, 0], [frame::PLAIN_IPV4, 0]),
        Test::Bits(IP + 6, frame::FRAGMENT_BITS, [0, 0]),
        Test::Bits(IP + 8, [0, 0xff], [0, UDP]),
        equals(IP + IPV4_LEN + 2, port.to_be_bytes()),
    ];
    let ipv6 = [
        Test::AtLeast(IP + IPV6_LEN + UDP_LEN),
        equals(12, frame::IPV6),
        Test::Bits(IP + 6, [0xff, 0], [UDP, 0]),
        equals(IP + IPV6_LEN + 2, port.to_be_bytes()),
    ];
    let (mut to_ipv4, mut to_ipv6) = (Vec::new(), Vec::new());
    for address in &interface.addresses {
        match address {
            IpAddr::V4(ip) => to_ipv4.extend(when(&holds(IP + 16, &ip.octets()), &REDIRECT)),
            IpAddr::V6(ip) => to_ipv6.extend(when(&holds(IP + 24, &ip.octets()), &REDIRECT)),
        }
    }
    let mut for_us = vec![Test::AtLeast(IP), Test::AtMost(LARGEST_FRAME)];
    for_us.extend(holds(0, &interface.mac));
    let families = [when(&ipv4, &to_ipv4), when(&ipv6, &to_ipv6)].concat();
    [&FIND_FRAME[..], &when(&for_us, &families), &PASS].concat()
}

const FIND_FRAME: [Instruction; 2] = [
    Instruction(LOAD_32, START, CONTEXT, 0, 0),
    Instruction(LOAD_32, END, CONTEXT, 4, 0),
];

/// `return bpf_redirect_map(&sockets, context->rx_queue_index, XDP_PASS)`
const REDIRECT: [Instruction; 6] = [
    Instruction(LOAD_32, 2, CONTEXT, 16, 0),
    Instruction(LOAD_MAP, 1, 0, 0, 0),
    Instruction(0, 0, 0, 0, 0),
    Instruction(SET, 3, 0, 0, XDP_PASS),
    Instruction(CALL, 0, 0, 0, BPF_REDIRECT_MAP),
    Instruction(EXIT, 0, 0, 0, 0),
];

const PASS: [Instruction; 2] = [
    Instruction(SET, RESULT, 0, 0, XDP_PASS),
    Instruction(EXIT, 0, 0, 0, 0),
];

fn equals(at: usize, value: [u8; 2]) -> Test {
    Test::Bits(at, [0xff, 0xff], value)
}

fn holds(at: usize, bytes: &[u8]) -> Vec<Test> {
    let words = bytes.as_chunks().0.iter().zip((at..).step_by(2));
    words.map(|(&word, at)| equals(at, word)).collect()
}

/// Code that runs `body` only if every test holds.
fn when(tests: &[Test], body: &[Instruction]) -> Vec<Instruction> {
    tests.iter().rfold(body.to_vec(), |rest, &test| {
        let skip = i16::try_from(rest.len()).expect("the addresses are few");
        let compare_len = |len: usize, jump| {
            [
                Instruction(COPY, SCRATCH, START, 0, 0),
                Instruction(ADD, SCRATCH, 0, 0, len as i32),
                Instruction(jump, SCRATCH, END, skip, 0),
            ]
        };
        let word = |bytes| u16::from_ne_bytes(bytes).into();
        let check = match test {
            Test::AtLeast(len) => compare_len(len, SKIP_IF_ABOVE),
            Test::AtMost(len) => compare_len(len, SKIP_IF_BELOW),
            Test::Bits(at, mask, value) => [
                Instruction(LOAD_16, SCRATCH, START, at as i16, 0),
                Instruction(AND, SCRATCH, 0, 0, word(mask)),
                Instruction(SKIP_UNLESS_EQUAL, SCRATCH, 0, skip, word(value)),
            ],
        };
        [&check[..], &rest].concat()
    })
}

fn encode(&Instruction(operation, to, from, offset, constant): &Instruction) -> [u8; 8] {
    let registers = match cfg!(target_endian = "little") {
        true => from << 4 | to,
        false => to << 4 | from,
    };
    let ([a, b], [c, d, e, f]) = (offset.to_ne_bytes(), constant.to_ne_bytes());
    [operation, registers, a, b, c, d, e, f]
}

/// Wraps the code and its map in the ELF file that the loader reads.
fn object_file(code: &[Instruction], queues: u32) -> object::write::Result<Vec<u8>> {
    let mut file = Object::new(BinaryFormat::Elf, Architecture::Bpf, Endianness::default());
    // The map's type, the sizes of a key and a value, its length and its flags.
    let map = [BPF_MAP_TYPE_XSKMAP, 4, 4, queues, 0].map(u32::to_ne_bytes);
    let map = define(&mut file, "maps", SOCKETS, SymbolKind::Data, &map.concat());
    define(&mut file, "license", "license", SymbolKind::Data, b"MIT\0");
    let bytes: Vec<u8> = code.iter().flat_map(encode).collect();
    let program = define(&mut file, "xdp", PROGRAM, SymbolKind::Text, &bytes);
    let section = file.symbol(program).section.id().expect("it is defined");
    let uses = code.iter().zip((0..).step_by(8));
    for (_, offset) in uses.filter(|(instruction, _)| instruction.0 == LOAD_MAP) {
        let r_type = object::elf::R_BPF_64_64;
        let relocation = Relocation {
            offset,
            symbol: map,
            addend: 0,
            flags: RelocationFlags::Elf { r_type },
        };
        file.add_relocation(section, relocation)?;
    }
    file.write()
}

/// Adds a section that holds one symbol.
fn define(file: &mut Object, section: &str, name: &str, kind: SymbolKind, data: &[u8]) -> SymbolId {
    let section_kind = match kind {
        SymbolKind::Text => SectionKind::Text,
        _ => SectionKind::Data,
    };
    let section = file.add_section(Vec::new(), section.into(), section_kind);
    let value = file.append_section_data(section, data, 8);
    file.add_symbol(Symbol {
        name: name.into(),
        value,
        size: data.len() as u64,
        kind,
        scope: object::SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Section(section),
        flags: object::SymbolFlags::None,
    })
}
