"""Logging in, and managing users, ACLs and quotas."""

import pytest
from playwright.sync_api import expect

ROOT_PASSWORD = "pässword: of root"
LOGINS = {
    "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT",
    "bootstrap.user": f"root:{ROOT_PASSWORD}",
    "authorizer.enable": True,
}


def log_in(console, user, password):
    console.fill({"User": user, "Password": password})
    console.click("Log in")


def create_user(console, user, password):
    console.click("New user")
    console.fill({"Name": user, "Password": password, "Password again": password})
    console.click("Create")


@pytest.mark.settings(LOGINS)
def test_a_user_sees_only_what_its_acls_allow(console):
    console.open("/topics")
    log_in(console, "root", "wrong")
    expect(console.page.get_by_role("alert")).to_be_visible()
    log_in(console, "root", ROOT_PASSWORD)
    for topic in ("public-news", "salaries"):
        console.open("/topics")
        console.click("New topic")
        console.fill({"Name": topic})
        console.submit("Create")
        console.expect_route(f"/topics/{topic}/records")
    assert console.page.evaluate("localStorage.length + document.cookie.length") == 0

    console.open("/access")
    create_user(console, "root", "another")
    expect(console.dialog).to_contain_text("already a user of that name")
    console.submit("Cancel")
    create_user(console, "<i>reader", "secret")
    expect(console.column(1)).to_have_text(["<i>reader", "rootsuper useryou"])
    console.open("/access/acls")
    console.click("New ACLs")
    console.fill({"Principal": "<i>reader", "Name": "public-", "Match": "As a prefix"})
    for operation in ("Read", "Write"):
        console.field(operation).check()
    console.submit("Add")
    console.rows.filter(has_text="Write").get_by_role("button").click()
    console.submit("Delete")
    expect(console.column(3)).to_have_text(["Read"])

    console.open("/topics")
    console.click("Log out")
    log_in(console, "<i>reader", "secret")
    expect(console.column(1)).to_have_text(["public-news"])
    console.rows.click()
    console.click("Produce")
    console.click("Produce")
    expect(console.dialog.get_by_role("alert")).to_contain_text("allows write on topic")
    for route in ("/access", "/"):
        console.open(route)
        expect(console.main).to_contain_text("You may not see this")
    expect(console.stat("Topics")).to_have_text("1")
    assert "salaries" not in console.page.content()


@pytest.mark.settings(LOGINS)
def test_a_changed_password_ends_the_login(console):
    console.open("/access")
    log_in(console, "root", ROOT_PASSWORD)
    console.click("Change the password of root")
    console.fill({"Password": "new", "Password again": "typo"})
    console.click("Change the password")
    expect(console.dialog).to_contain_text("The two passwords differ.")
    console.fill({"Password again": "new"})
    console.click("Change the password")
    expect(console.main).to_contain_text("no longer accepts your login")
    log_in(console, "root", "new")
    expect(console.column(1)).to_have_text(["rootsuper useryou"])


def test_a_quota_is_set_changed_and_deleted(console):
    def rates():
        items = console.api("/quotas")["items"]
        return [(each["producer_byte_rate"], each["consumer_byte_rate"]) for each in items]

    console.open("/access/quotas")
    console.click("New quota")
    console.fill({"Client id": "loader", "Produce rate": "10MiB"})
    console.submit("Save")
    expect(console.rows).to_have_text(["Anyloader10 MiB/sNo limit"])
    assert rates() == [(10 << 20, None)]
    console.click("Change this quota")
    console.fill({"Produce rate": "", "Consume rate": "1MB"})
    console.submit("Save")
    assert rates() == [(None, 10**6)]
    console.click("Delete this quota")
    console.submit("Delete")
    assert rates() == []
