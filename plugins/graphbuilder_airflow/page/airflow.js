// Airflow keeps its user's choice of light, dark or system under this key.
function followTheme() {
  const theme = localStorage.getItem("theme");
  document.documentElement.style.colorScheme = theme === "light" || theme === "dark" ? theme : "";
}
followTheme();
addEventListener("storage", followTheme);

// In Airflow's frame, a link to one of its own views goes to its router. It would otherwise open inside the frame.
addEventListener("click", (event) => {
  const link = event.target.closest("a.airflow");
  if (!link || parent === window || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  parent.history.pushState(null, "", link.href);
  parent.dispatchEvent(new parent.PopStateEvent("popstate"));
});
