//! Several servers and a broker in memory, on a virtual clock.

mod hostile;
mod neon;
mod outages;
mod rooms;
mod world;
