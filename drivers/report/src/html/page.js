// Saves a plot as the SVG that the page holds.
for (const button of document.querySelectorAll("figure button")) {
  button.onclick = () => {
    const svg = new XMLSerializer().serializeToString(button.closest("figure").querySelector("svg"));
    const href = "data:image/svg+xml," + encodeURIComponent(svg);
    Object.assign(document.createElement("a"), { href, download: button.value }).click();
  };
}

for (const button of document.querySelectorAll(".copyable button")) {
  button.onclick = () => {
    // Unlike navigator.clipboard, this also works on a page served without TLS.
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  closed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
