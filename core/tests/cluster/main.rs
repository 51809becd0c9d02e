//! Several servers and a broker in memory, on a virtual clock.

mod backend;
mod failover;
mod hostile;
mod load;
mod matching;
mod moves;
mod neon;
mod outages;
mod partitions;
mod peers;
mod players;
mod rooms;
mod tokens;
mod world;
