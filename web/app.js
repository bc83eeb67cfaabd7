// Picks the view that the address names.
import { latest } from "./api.js";
import { compareView } from "./compare.js";
import { fill } from "./dom.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";

const nextSignal = latest();

function route() {
  const address = new URL(location.hash.slice(1).replace(/^\/*/, "/"), location.origin);
  const [, section, id, tab] = address.pathname.split("/");
  const query = Object.fromEntries(address.searchParams);
  const signal = nextSignal();
  fill(document.querySelector("main"),
    section === "runs" && id ? runView(id, tab ?? "", query, signal)
    : section === "compare" ? compareView(query, signal)
    : runsView(query, signal));
}

function useTheme(theme) {
  if (theme) localStorage.theme = document.documentElement.dataset.theme = theme;
}

useTheme(localStorage.theme);
document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  useTheme((localStorage.theme ?? system) === "dark" ? "light" : "dark");
});
addEventListener("hashchange", route);
route();
