// What a reader would meet in each of the frames. The pages hold no script, so this looks in from outside.
function faultsOf(frame) {
  const page = frame.contentDocument, view = frame.contentWindow, faults = [];
  const all = (selector) => [...page.querySelectorAll(selector)];
  const text = page.body.innerText;
  if (page.documentElement.scrollWidth > page.documentElement.clientWidth) faults.push("the page is wider than the screen");
  if (/\d+%\||it\/s\]/.test(text)) faults.push("a progress bar");
  if (/[-\u2212]0\.0+(?!\d)/.test(text)) faults.push("a negative zero");

  for (const section of all("section:has(h2):has(.code)")) {
    const isFollowed = section.querySelector("figure, .output, pre:not(.code pre)");
    if (!isFollowed) faults.push(`nothing under ${section.querySelector("h2").innerText}`);
  }
  for (const box of all("main *")) {
    const isCut = box.scrollWidth > box.clientWidth + 1 && view.getComputedStyle(box).overflowX !== "visible";
    if (isCut && view.getComputedStyle(box, "::before").display !== "block") faults.push("cut off with no sign");
  }
  for (const picture of all("img[width]")) {
    if (picture.width < 0.6 * picture.getAttribute("width")) faults.push(`too small: ${picture.alt}`);
  }
  const links = all("a[href]").map((link) => link.href).filter((link) => link.startsWith("file:"));
  return { page: frame.src, width: frame.width, faults, links, ids: all("[id]").map((one) => one.id) };
}

// A scroll's timeline starts a frame or two after the page has loaded.
addEventListener("load", () => setTimeout(() => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(faultsOf));
}, 500));
