// The pages work without this script.

// A link may carry its token after `#`, which no server log sees.
const token = new URLSearchParams(location.hash.slice(1)).get("token");
const signIn = document.getElementById("sign-in");
if (token) {
  history.replaceState(null, "", location.pathname + location.search);
  if (signIn) {
    signIn.elements.token.value = token;
    signIn.submit();
  }
}

// A page that may change reloads itself, unless somebody is using it.
const live = document.querySelector("[data-live]");
if (live) {
  let touched = false;
  for (const type of ["input", "submit"]) addEventListener(type, () => (touched = true));
  const timer = setInterval(() => {
    const busy = touched || document.activeElement.matches("input, select") || String(getSelection());
    if (!busy && !document.hidden) {
      clearInterval(timer);
      location.reload();
    }
  }, live.dataset.live * 1000);
}
