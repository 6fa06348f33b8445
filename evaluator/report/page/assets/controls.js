"use strict";

const byId = (id) => document.getElementById(id);

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const followSystem = () => document.documentElement.classList.toggle("dark", prefersDark.matches);
followSystem();
prefersDark.addEventListener("change", followSystem);
byId("theme").addEventListener("click", () => document.documentElement.classList.toggle("dark"));

for (const select of document.querySelectorAll("[data-shows]")) {
  const panels = document.querySelectorAll(`[data-shown-by="${select.dataset.shows}"]`);
  select.addEventListener("change", () => panels.forEach((panel, n) => (panel.hidden = n !== select.selectedIndex)));
}
