"use strict";
// Saving a chart or a view as a file of its own.

function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 1000);
}

for (const button of document.querySelectorAll(".save-svg")) {
  button.addEventListener("click", () => {
    const svg = button.closest("figure").querySelector("svg");
    const text = new XMLSerializer().serializeToString(svg);
    download(new Blob([text], { type: "image/svg+xml" }), `${svg.getAttribute("aria-label")}.svg`);
  });
}

for (const button of document.querySelectorAll(".save-png")) {
  button.addEventListener("click", () => {
    button.closest(".panel").querySelector("canvas").toBlob((blob) => download(blob, "cloud.png"));
  });
}
