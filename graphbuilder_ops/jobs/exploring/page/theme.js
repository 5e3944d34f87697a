// Light or dark, as the system is. Under Airflow, which keeps its user's choice under the key "theme", as that is.

const system = matchMedia("(prefers-color-scheme: dark)");

function chosen() {
  try {
    return localStorage.getItem("theme");
  } catch {
    return null;
  }
}

function follow() {
  const theme = chosen();
  document.documentElement.classList.toggle("dark", theme === "dark" || (theme !== "light" && system.matches));
  dispatchEvent(new Event("theme"));
}

follow();
system.addEventListener("change", follow);
addEventListener("storage", follow);
