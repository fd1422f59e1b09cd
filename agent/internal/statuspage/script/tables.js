// This file draws the members, services, addresses, locks and drains.

const MAX_SQUARES = 2000;

// A Listing shows the first rows of a list, and more on request. The page has
// elements ID, ID-shown and ID-more for it, and perhaps ID-filter.
class Listing {
  constructor(id, noun, page) {
    Object.assign(this, {id, noun, page, rows: page, filter: $(id + "-filter")});
    this.filter?.addEventListener("input", () => { this.rewind(); redraw(); });
    $(id + "-more").onclick = () => { this.rows += 5 * page; redraw(); };
  }
  get words() { return filterWords(this.filter.value); }
  rewind() { this.rows = this.page; }
  draw(items, row) {
    const shown = items.slice(0, this.rows), more = shown.length < items.length;
    fill(this.id, shown.map(row));
    say(this.id + "-shown", more ? `${number(shown.length)} of ${count(items.length, this.noun)}.` :
      this.filter?.value ? `${count(items.length, this.noun)} found.` : "");
    $(this.id + "-more").hidden = !more;
  }
}

const listings = {
  members: new Listing("members", "member", 100),
  services: new Listing("services", "service", 20),
  addresses: new Listing("addresses", "address", 20),
  locks: new Listing("locks", "lock", 20),
  drains: new Listing("drains", "drain", 20),
};

const td = (...children) => el("td", "", ...children);

function drawMembers() {
  const all = [...state.members.values()];
  const found = all.filter(memberMatcher(listings.members.words)).map(m => ({m, ...standing(m)})).sort((a, b) => byName(a.m.name, b.m.name));
  // The squares give the whole of a cluster that the table cannot show at once.
  $("map").hidden = all.length <= 20 || found.length > MAX_SQUARES;
  fill("map", $("map").hidden ? [] : found.map(({m, text, tone}) =>
    Object.assign(el("a", tone), {href: anchor(m.name), title: visible(`${m.name}, ${text}`), tabIndex: -1})));

  listings.members.draw(found.sort((a, b) => a.rank - b.rank), ({m, ...status}) => el("tr", "",
    td(link(m.name)), td(pill(status), ...drainPill(m.name)), td(clock(status.since)),
    el("td", {leader: "leader", member: "dim"}[roleOf(m)] ?? "", roleOf(m)), el("td", "dim", m.addr), td(...few(labels(m), 4, tag))));
}

const drainPill = name => state.drains.until.has(name) ? [" ", pill({text: "drained", tone: "warn"})] : [];

function drawServices(all) {
  $("services-card").hidden = !all.length;
  const matches = instanceMatcher(listings.services.words);
  listings.services.draw(all.filter(service => service.instances.some(matches)), service => el("tr", "",
    td(link(service.name, "service")), td(pill(service)),
    td(...few(service.down.toSorted((a, b) => byName(a.member, b.member)), 2, s =>
      el("div", "line", link(s.member), " ", titled("dim", s.message ? `${s.reason}: ${s.message}` : s.reason))))));
}

// asOf says how old a list is that only a leader can renew.
function asOf({current, at}, what) {
  if (current) return "";
  return at ? `No leader has answered since ${clock(at).textContent}, so this may have changed.` : `The ${what} are unknown until a leader answers.`;
}

function holderCell(lock) {
  if (lock.holder !== null) {
    return td(link(lock.holder), el("div", "dim", "token " + lock.token), ...lock.let_go ? [titled("clamp warn", "asked to let go: " + lock.let_go)] : []);
  }
  return isVacant(lock) ? td(pill({text: "no holder", tone: "bad"}), titled("clamp dim", lock.reason ?? "")) : td(el("span", "dim", "free"));
}

function queueCell(lock) {
  return td(...few(lock.waiters ?? [], 3, link), ...few(lock.standby ?? [], 3, s =>
    el("div", "clamp", link(s.member), " ", titled("dim", "stands by: " + s.reason))));
}

function lastRunCell({last_run: run, failed}) {
  return run ? td(el("div", "clamp", titled("", (run.outcome || "released") + (failed && !run.failed ? "; an earlier run has failed" : ""))), el("span", "dim", "on "), link(run.member), " ", ...run.ended ? [clock(run.ended)] : []) : td();
}

function drawLocks() {
  const rank = lock => isVacant(lock) ? 0 : lock.holder !== null ? 1 : 2;
  const all = state.locks.list.toSorted((a, b) => rank(a) - rank(b) || byName(a.name, b.name));
  const addresses = all.filter(addressOf), locks = all.filter(lock => !addressOf(lock));
  const row = lock => el("tr", "", td(titled("name", addressOf(lock) ?? lock.name)), holderCell(lock), queueCell(lock), lastRunCell(lock));
  $("addresses-card").hidden = !addresses.length;
  say("addresses-note", asOf(state.locks, "addresses"));
  listings.addresses.draw(addresses, row);

  const unknown = !state.locks.current && !state.locks.at;
  $("locks-card").hidden = !locks.length && !unknown;
  $("locks-table").hidden = $("locks-filter").hidden = unknown;
  say("locks-note", asOf(state.locks, "locks and addresses"));
  listings.locks.draw(locks.filter(lockMatcher(listings.locks.words)), row);
}

function drawDrains() {
  const {until, current, at} = state.drains;
  $("drains-card").hidden = !until.size && (current || at !== null);
  say("drains-note", asOf(state.drains, "drains"));
  listings.drains.draw([...until], ([name, time]) => el("li", "", link(name), el("span", "dim", " may stop, until "), clock(time)));
}
