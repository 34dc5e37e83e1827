// The buttons beside the charts.
import { saveChart } from "report/saving.js";

for (const button of document.querySelectorAll(".save-svg")) {
  button.addEventListener("click", () => saveChart(button.closest("figure").querySelector("svg")));
}
