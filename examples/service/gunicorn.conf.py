wsgi_app = "app:app"
bind = "127.0.0.1:8000"
workers = 2
preload_app = True  # one warm-up, in the master, for all the workers that it forks
control_socket_disable = True  # it would need a home folder to write in
