"""Plain data to text, HTML and figures. Only this layer imports matplotlib, and only when it draws."""
