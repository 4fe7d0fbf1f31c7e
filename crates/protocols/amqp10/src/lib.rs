//! AMQP 1.0, as a state machine without I/O: frames to requests, and events to frames.
