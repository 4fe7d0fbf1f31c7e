//! A password from the command line or, to keep it out of `ps` and the history, from standard input.

use std::io::{self, BufRead, IsTerminal, Read};

use crate::call::Call;
use crate::failure::Failure;

const MAX_BYTES: u64 = 4096;

pub(crate) fn read(call: &Call) -> Result<String, Failure> {
    if let Some(password) = call.optional("password") {
        return Ok(password.to_owned());
    }
    let input = io::stdin();
    let line =
        if input.is_terminal() { rpassword::prompt_password("Password: ") } else { first_line(input.lock()) };
    let line = line.map_err(|cause| Failure::usage(format!("cannot read the password: {cause}")))?;
    match line.trim_start_matches('\u{feff}').trim() {
        "" => Err(Failure::usage("give the password as an argument or on standard input")),
        password => Ok(password.to_owned()),
    }
}

fn first_line(input: impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    if Read::take(input, MAX_BYTES + 1).read_line(&mut line)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("the line is over {MAX_BYTES} bytes")));
    }
    Ok(line)
}
