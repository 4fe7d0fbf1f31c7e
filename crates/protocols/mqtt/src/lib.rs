//! MQTT 3.1, 3.1.1 and 5, as a state machine without I/O: frames to requests, and events to frames.
