// Airflow's own document, when this page is in its frame.
const outer = window.frameElement?.ownerDocument.documentElement;

function followTheme() {
  // Without a theme, the style sheet follows the system's.
  document.documentElement.dataset.theme = outer ? outer.style.colorScheme : localStorage.getItem("theme");
}
followTheme();
if (outer) new MutationObserver(followTheme).observe(outer, { attributes: true });

// A link to one of Airflow's pages belongs to its router, and not into the frame.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-airflow]");
  if (!outer || !link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  parent.history.pushState(null, "", link.href);
  parent.dispatchEvent(new PopStateEvent("popstate"));
});

async function refresh() {
  const headers = { Accept: "text/html", "Rowferry-Refresh": "1" };
  const answer = await fetch(location.href, { headers, signal: AbortSignal.timeout(20000) });
  // A job that is gone has a page that says so.
  if (!answer.ok && answer.status != 404) throw new Error(answer.statusText);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
  if (!fresh) throw new Error("This is not our page.");
  // Not under the hands of someone who is copying an id, or moving by keyboard.
  const isFree = getSelection().isCollapsed && !document.querySelector("a:focus-visible");
  document.getElementById("held").hidden = isFree;
  if (isFree) document.querySelector("main").replaceWith(fresh);
}

document.addEventListener("DOMContentLoaded", async () => {
  const lost = document.getElementById("lost");
  for (;;) {
    const seconds = document.querySelector("main").dataset.refreshSeconds;
    await new Promise((resume) => setTimeout(resume, seconds * 1000));
    if (!document.hidden) lost.hidden = await refresh().then(() => true, () => false);
  }
});
