//! The codec against `amq-protocol`, which shares no code with it, and against bad input.

mod garbage;
mod methods;
mod outbound;
mod properties;
mod second_opinion;
mod splitter;
mod stream_deliveries;
mod streams;
mod tables;
