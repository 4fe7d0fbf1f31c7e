//! Leveret's broker rules, as a state machine without I/O.
