"""A company's directory in OpenLDAP's slapd, on loopback."""

import os
import socket
import subprocess
import time
from pathlib import Path
from typing import Self

from listeners import HOST

PEOPLE = "ou=people,dc=warren"
GROUPS = "ou=groups,dc=warren"
SERVICE = "cn=broker,dc=warren"
PASSWORD = "carrot soup"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
# Where `.ci/run` unpacks Debian's package, and where installing it would put it.
ROOTS = (CACHE / "leveret-ci/slapd", Path("/"))

SETTINGS = """
include {root}/etc/ldap/schema/core.schema
include {root}/etc/ldap/schema/cosine.schema
include {root}/etc/ldap/schema/inetorgperson.schema
TLSCertificateFile {certificates}/server.pem
TLSCertificateKeyFile {certificates}/server.key
# As Active Directory does, it takes a name with an empty password for an anonymous bind.
allow bind_anon_dn
database ldif
suffix dc=warren
directory {home}/data
access to attrs=userPassword by anonymous auth
access to dn.subtree="cn=board,{groups}" by dn.exact="{service}" read
access to dn.subtree="{groups}" by users read
access to * by * read
"""


def entry(dn: str, kind: str, **attributes: str | list[str]) -> str:
    lines = [f"dn: {dn}", f"objectClass: {kind}"]
    for name, values in attributes.items():
        lines += [f"{name}: {value}" for value in ([values] if isinstance(values, str) else values)]
    return "\n".join(lines) + "\n\n"


def person(name: str, parent: str = PEOPLE, **attributes: str | list[str]) -> str:
    dn = "cn=" + name.replace(",", r"\,") + f",{parent}"
    return entry(dn, "inetOrgPerson", cn=name, sn=name, userPassword=PASSWORD, **attributes)


def group(name: str, *members: str) -> str:
    """A member that ends in "s" is a group."""
    names = [f"cn={member},{GROUPS if member.endswith('s') else PEOPLE}" for member in members]
    return entry(f"cn={name},{GROUPS}", "groupOfNames", cn=name, member=names)


def unit(name: str, parent: str = "dc=warren") -> str:
    return entry(f"ou={name},{parent}", "organizationalUnit", ou=name)


ENTRIES = [
    entry("dc=warren", "domain", dc="warren"),
    *(unit(name) for name in ("people", "groups", "vhosts")),
    *(unit(name, "ou=vhosts,dc=warren") for name in ("/", "sales", "stock")),
    unit("retired", PEOPLE),
    person("broker", "dc=warren"),
    person("ann", mail="ann@warren.test", ou=["sales", "stock"], description=["^blue-", "^green-"]),
    person("bob", mail="bob@warren.test", ou="sales"),
    person("cat", mail="shared@warren.test", ou="sales"),
    person("dan", mail="shared@warren.test"),
    person("client"),
    person("Hare, Tom", mail="tom@warren.test"),
    person("eve", f"ou=retired,{PEOPLE}", mail="eve@warren.test"),
    group("admins", "ann"),
    group("banned", "cat"),
    group("board", "ann"),
    # These three form a cycle.
    group("payers", "clerks", "ann"),
    group("clerks", "juniors"),
    group("juniors", "bob", "client", r"Hare\, Tom", "payers"),
    entry(f"cn=watchers,{GROUPS}", "groupOfUniqueNames", cn="watchers", uniqueMember=f"cn=bob,{PEOPLE}"),
]


class Directory:
    """Listens on `port`, where it also offers StartTLS, and with TLS on `tls_port`."""

    def __init__(self, home: Path, certificates: Path) -> None:
        roots = [root for root in ROOTS if (root / "usr/sbin/slapd").exists()]
        assert roots, "slapd is missing: run .ci/run once, or install it"
        root, settings = roots[0], home / "slapd.conf"
        names = {"root": root, "home": home, "certificates": certificates}
        settings.write_text(SETTINGS.format(groups=GROUPS, service=SERVICE, **names))
        (home / "data").mkdir()
        libraries = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("lib/*-linux-gnu")]
        self.environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, libraries))}
        self.program, self.settings = str(root / "usr/sbin/slapd"), str(settings)
        add = [self.program, "-T", "add", "-f", self.settings]
        subprocess.run(add, input="".join(ENTRIES), text=True, env=self.environment, check=True)
        with socket.create_server((HOST, 0)) as plain, socket.create_server((HOST, 0)) as secure:
            self.port, self.tls_port = plain.getsockname()[1], secure.getsockname()[1]

    def start(self) -> None:
        urls = f"ldap://{HOST}:{self.port} ldaps://{HOST}:{self.tls_port}"
        command = [self.program, "-d", "0", "-f", self.settings, "-h", urls]
        self.process = subprocess.Popen(command, env=self.environment)
        while not self._is_listening():
            assert self.process.poll() is None, "slapd has ended"
            time.sleep(0.02)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.tls_port)) == 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
