//! Leveret's configuration, in the syntax of rabbitmq.conf.
