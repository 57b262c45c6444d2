// Saves a plot as the SVG that the page holds.
for (const button of document.querySelectorAll("figure button")) {
  button.onclick = () => {
    const svg = new XMLSerializer().serializeToString(button.closest("figure").querySelector("svg"));
    const href = "data:image/svg+xml," + encodeURIComponent(svg);
    Object.assign(document.createElement("a"), { href, download: button.value }).click();
  };
}
