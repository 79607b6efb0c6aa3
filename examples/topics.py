"""Find the topics of short texts: sparse TF-IDF rows, compared by their angles."""

from sklearn.feature_extraction.text import TfidfVectorizer

from centroidal import KMeans

tickets = [
    "I was charged twice, please refund one payment",
    "The invoice shows a payment that I never made",
    "When will the refund for my last invoice be paid?",
    "My card was charged but the payment is not on the invoice",
    "I forgot my password and cannot log in",
    "The password reset email for my account never came",
    "My account is locked after a password reset",
    "I cannot log in to my account on a new phone",
    "My parcel is late and the tracking has not changed",
    "The courier left the parcel at the wrong address",
    "Can I change the delivery address of a parcel?",
    "Tracking says that the courier made the delivery, but he did not",
]
vectorizer = TfidfVectorizer(stop_words="english")
rows = vectorizer.fit_transform(tickets)
words = vectorizer.get_feature_names_out()

model = KMeans(3, metric="cosine", n_init=10, random_state=0).fit(rows)

for topic, center in enumerate(model.cluster_centers_):
    print(", ".join(words[center.argsort()[::-1][:3]]))
    for ticket, label in zip(tickets, model.labels_, strict=True):
        if label == topic:
            print("   ", ticket)
