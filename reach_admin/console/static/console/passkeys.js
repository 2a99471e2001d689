// allauth's scripts do the ceremony. This says why when a browser cannot, or does not finish it.
const explain = (text) => Object.assign(document.getElementById("passkey-problem"), { textContent: text, hidden: false });

document.addEventListener("allauth.error", (event) => {
  event.preventDefault();
  const { name } = event.detail.exception;
  if (!window.PublicKeyCredential || name === "SecurityError") {
    explain("Passkeys need an https address, or localhost rather than a numeric one.");
  } else if (name === "InvalidStateError") {
    explain("This device already holds a passkey for your account.");
  } else {
    explain("No passkey was used. Try again, or choose another way.");
  }
});

// Enter in the name field would send the form before there is a passkey in it.
document.getElementById("add-passkey")?.form.addEventListener("submit", (event) => event.preventDefault());
