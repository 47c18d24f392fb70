"use strict";
const form = document.getElementById("choices");

function suits(list, choice) {
  return !choice || list.split(" ").includes(choice);
}

function showWheel(wheel, gpu, python) {
  const rows = [...wheel.querySelectorAll("[data-gpus]")];
  for (const row of rows) {
    row.hidden = !suits(row.dataset.gpus, gpu);
  }
  const lacksGpu = rows.length > 0 && rows.every((row) => row.hidden);
  wheel.hidden = lacksGpu || !suits(wheel.dataset.pythons, python);
}

function showReleases() {
  const { gpu, runtime, python } = Object.fromEntries(new FormData(form));
  const opened = new Set();
  for (const release of document.querySelectorAll(".release")) {
    for (const wheel of release.querySelectorAll(".wheel")) {
      showWheel(wheel, gpu, python);
    }
    const isOtherRuntime = runtime !== "" && runtime !== release.dataset.runtime;
    release.hidden = isOtherRuntime || !release.querySelector(".wheel:not([hidden])");
    if (!release.hidden) {
      release.open = !opened.has(release.dataset.series);
      opened.add(release.dataset.series);
    }
  }
  const wanted = [gpu, runtime, python && `Python ${python}`].filter(Boolean).join(", ");
  const noMatch = `No wheel suits ${wanted || "any machine"}. Choose "Any" to see what there is.`;
  document.getElementById("no-match").textContent = opened.size ? "" : noMatch;
}

function fillInAddress(note) {
  // These characters are valid in an address, and mean something else to a shell.
  const encode = (character) => `%${character.charCodeAt(0).toString(16)}`;
  const folder = new URL(".", location.href).href.slice(0, -1).replace(/[!$&'()*;|]/g, encode);
  for (const code of document.querySelectorAll("pre code")) {
    code.textContent = code.textContent.replaceAll(note.dataset.text, folder);
  }
  note.remove();
}

function addCopyButton(block) {
  const button = document.createElement("button");
  button.textContent = "Copy";
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(block.querySelector("code").textContent);
    button.textContent = "Copied";
  });
  block.append(button);
}

const placeholder = document.getElementById("placeholder");
if (placeholder) {
  fillInAddress(placeholder);
}
if (navigator.clipboard) {
  document.querySelectorAll("pre").forEach(addCopyButton);
}
form.hidden = false;
form.addEventListener("change", showReleases);
// After going back, the browser restores the choices without a change event.
addEventListener("pageshow", showReleases);
