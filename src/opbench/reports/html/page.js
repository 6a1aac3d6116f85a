"use strict";
const body = document.querySelector("#results tbody");
const rows = [...body.rows];
const headers = [...document.querySelectorAll("#results th")];
const filter = document.getElementById("filter");
const texts = rows.map((row) => row.textContent.toLowerCase());
const collator = new Intl.Collator("en", { numeric: true });

function showMatches() {
  const words = filter.value.toLowerCase().split(/\s+/);
  rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
  document.getElementById("count").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

function sortBy(header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  headers.forEach((each) => each.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const byText = (a, b) => sign * collator.compare(a.textContent, b.textContent);
  // Cells without a number stay last in both directions.
  const isEmpty = (cell) => cell.dataset.value === undefined;
  const byValue = (a, b) => isEmpty(a) - isEmpty(b) || sign * (a.dataset.value - b.dataset.value) || 0;
  const compare = header.classList.contains("number") ? byValue : byText;
  const column = header.cellIndex;
  for (const row of [...rows].sort((a, b) => compare(a.cells[column], b.cells[column]))) body.append(row);
}

filter.addEventListener("input", showMatches);
headers.forEach((header) => header.addEventListener("click", () => sortBy(header)));
showMatches();
