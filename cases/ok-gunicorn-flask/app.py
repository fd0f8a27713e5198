from flask import Flask

app = Flask(__name__)
page = app.jinja_env.from_string("<h1>{{ n }}</h1>{% for i in rows %}<p>{{ i }}</p>{% endfor %}")


@app.get("/item/<int:n>.html")
def item(n: int) -> str:
    return page.render(n=n, rows=range(n))
