// The pages work without this script.

// A link may carry its token after `#`, which no server log sees.
function signInByLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("sign-in");
  form.elements.token.value = token;
  form.submit();
}
addEventListener("hashchange", signInByLink);
signInByLink();

// Going back brings up what was typed since, which the list on the page knows nothing of.
addEventListener("pageshow", () => document.querySelectorAll("form[method=get], form:not([method])").forEach((form) => form.reset()));

// Once somebody types or sends a form, it is for the saga as they saw it then.
for (const type of ["input", "submit"]) {
  addEventListener(type, ({ target }) => {
    for (const field of target.closest("form")?.querySelectorAll("[type=hidden], select") ?? []) field.dataset.fixed = "";
  });
}

// The second click of a double click may land on the page that refused the first, whose reason is filled in.
addEventListener("submit", (event) => {
  if (document.getElementById("refused") && performance.now() < 1000) event.preventDefault();
});

// Changes `shown` to match `fresh`, and keeps every node that it can. With a node go its focus, its
// scroll position, its selection and what was typed into it.
function update(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.matches("[data-fixed], select:focus, input:not([type=hidden])")) return;
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const kind = (node) => [node.nodeName, node.id, node.classList?.[0]].join();
  const wanted = [...fresh.childNodes];
  let next = shown.firstChild;
  const dropUntil = (end) => {
    while (next !== end) {
      const old = next;
      next = next.nextSibling;
      if (!old.matches?.("[data-keep]")) old.remove();
    }
  };
  for (const [at, child] of wanted.entries()) {
    // Look ahead for its match, but not past a node with an id that a later child needs.
    const isNeeded = (node) => node.id && wanted.slice(at + 1).some((later) => later.id === node.id);
    let match = next;
    while (match && kind(match) !== kind(child)) match = isNeeded(match) ? null : match.nextSibling;
    if (match) {
      dropUntil(match);
      next = match.nextSibling;
      update(match, child);
    } else {
      shown.insertBefore(child, next);
    }
  }
  dropUntil(null);
}

// A page is either current, or says that it is not.
const main = document.querySelector("main");
const outdated = document.getElementById("outdated");
const pace = () => 1000 * (document.querySelector("[data-live]")?.dataset.live ?? 10);
let currentAt = new Date();
let timer;

function warn(why) {
  outdated.textContent = `This page is as of ${currentAt.toLocaleTimeString()}. ${why}`;
  outdated.hidden = false;
}

async function refresh() {
  if (document.hidden) return (timer = null);
  const slow = setTimeout(warn, 3000, "The console is slow to answer.");
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(130_000) });
    // Its style has another nonce, which the browser would complain of.
    const html = (await response.text()).replace(/<style.*?<\/style>/s, "");
    const page = new DOMParser().parseFromString(html, "text/html");
    if (response.ok) {
      update(main, page.querySelector("main"));
      document.title = page.title;
      currentAt = new Date();
      outdated.hidden = true;
    } else if (response.status === 401) {
      warn("You are signed out: reload it to sign in.");
    } else {
      warn(page.querySelector("main p")?.textContent ?? `The console answers ${response.status}.`);
    }
  } catch {
    warn("The console cannot be reached.");
  }
  clearTimeout(slow);
  timer = setTimeout(refresh, outdated.hidden ? pace() : 2000);
}

if (outdated && pace() > 0) {
  timer = setTimeout(refresh, pace());
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden && timer === null) timer = setTimeout(refresh);
  });
}
