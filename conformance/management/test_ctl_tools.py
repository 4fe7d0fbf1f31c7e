"""The words and commands that Ansible and Puppet look for."""

import re

from operating import ctl


def test_status_has_the_lines_with_the_version_and_the_node(broker):
    status = ctl(broker, "status")
    assert re.match(r"Status of node [\w.-]+@[\w.-]+ ", status)
    version = re.search(r"^RabbitMQ version: (4\.\d+\.\d+)$", status, re.M)[1]
    assert re.search(r"RabbitMQ.*?([\d.]+)", ctl(broker, "-q", "status"))[1] == version


def test_feature_flags_are_listed_and_enabled(broker):
    listed = ctl(broker, "-q", "list_feature_flags").splitlines()
    assert {"quorum_queue\tenabled", "feature_flags_v2\tenabled", "rabbitmq_4.0.0\tenabled"} <= set(listed)
    for flag in ("all", "rabbitmq_4.1.0"):
        ctl(broker, "enable_feature_flag", flag)
    assert broker.ctl("enable_feature_flag", "no_such_flag").returncode == 64


def test_eval_checks_a_password_as_puppet_asks_it_to(broker, make_user):
    user = make_user()
    login = 'rabbit_access_control:check_user_pass_login(list_to_binary("{}"), list_to_binary("{}")).'
    assert "refused" not in ctl(broker, "eval", login.format(*user))
    assert "refused" in ctl(broker, "eval", login.format(user.name, "wrong"))
